//! A NameNode may put a call off, and counts on the client to make it again. `hdfs-native` does not.

use std::time::Duration;

use super::errors::is_put_off;

/// Hadoop's own client waits as long for a block: 12.4 seconds in all.
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const RETRIES: u32 = 5;

pub fn pauses() -> impl Iterator<Item = Duration> {
    (0..RETRIES).map(|retry| FIRST_PAUSE * (1 << retry))
}

/// A call that was put off has changed nothing, so even a rename may be made again.
pub async fn persist<T>(call: impl AsyncFn() -> hdfs_native::Result<T>) -> hdfs_native::Result<T> {
    for pause in pauses() {
        match call().await {
            Err(error) if is_put_off(&error) => tokio::time::sleep(pause).await,
            answer => return answer,
        }
    }
    call().await
}
