//! Amazon S3 and the servers that speak its protocol. All async code is in this file.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, ClientConfigKey, Error as Refusal, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode,
    RetryConfig, UpdateVersion,
};
use tokio::runtime::{Builder, Runtime};

use super::s3_errors::{Place, is_absent, is_unanswered};
use super::{Content, Entries, Object, PART_BYTES, Store, in_parallel, lanes_for, split};
use crate::error::{Error, Result};
use crate::work::check_interrupt;

const MOST_PARTS: u64 = 10_000;
/// The most that S3 copies in one request.
const LARGEST_COPY: u64 = 5 << 30;
/// After a signal, how long a read or a listing is still waited for.
const GRACE: Duration = Duration::from_secs(2);

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    Builder::new_multi_thread().worker_threads(threads).enable_all().build()
});

struct Bucket {
    runtime: &'static Runtime,
    /// For requests that are answered at once.
    quick: AmazonS3,
    /// For uploads, copies and removals, which are answered when they are done.
    patient: AmazonS3,
    place: Place,
}

pub fn connect(name: &str) -> Result<Arc<dyn Store>> {
    let runtime = RUNTIME.as_ref().map_err(|error| Error::Store(format!("cannot start the S3 client: {error}")))?;
    let settings = AmazonS3Builder::from_env().with_bucket_name(name);
    let setting = |key| settings.get_config_value(&key);
    let endpoint = setting(Setting::S3Endpoint).or_else(|| setting(Setting::Endpoint));
    let place = Place::new(name, endpoint.as_deref(), setting(Setting::Region))?;
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let build = |settings: AmazonS3Builder, silent_seconds: u64, retry_seconds: u64| {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: 100, retry_timeout: Duration::from_secs(retry_seconds) };
        // A large range on a slow line takes as long as it takes; only silence is a failure.
        let settings = settings
            .with_allow_http(is_plain)
            .with_config(Setting::Client(ClientConfigKey::Timeout), "1h")
            .with_config(Setting::Client(ClientConfigKey::ReadTimeout), format!("{silent_seconds}s"));
        settings.with_retry(retry).build().map_err(|error| place.bad_settings(&error))
    };
    let quick = build(settings.clone(), 10, 15)?;
    if setting(Setting::SkipSignature).is_none_or(|skip| skip == "false") {
        runtime.block_on(quick.credentials().get_credential()).map_err(|_| place.no_credentials())?;
    }
    let patient = build(settings.clone().with_credentials(quick.credentials().clone()), 300, 30)?;
    Ok(Arc::new(Bucket { runtime, quick, patient, place }))
}

fn key(path: &Path) -> Result<Key> {
    Key::parse(split(path).unwrap_or_default().2).map_err(|error| Error::Failed(error.to_string()))
}

/// Servers differ in where they put quotes around an ETag.
fn version(tag: Option<String>, path: &Path) -> Result<String> {
    let missing = || Error::Store(format!("the server gives no ETag for {}", path.display()));
    Ok(tag.ok_or_else(missing)?.trim_matches('"').into())
}

impl Bucket {
    fn call<T>(&self, action: &str, path: &Path, request: impl Future<Output = Result<T, Refusal>>) -> Result<T> {
        self.runtime.block_on(request).map_err(|error| self.place.explain(action, path, &error))
    }

    /// For requests that change nothing, and so may be given up. `None` if there is no such object.
    fn ask<T>(
        &self,
        action: &str,
        path: &Path,
        request: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<Option<T>> {
        self.runtime.block_on(async {
            let mut request = pin!(request);
            loop {
                match tokio::time::timeout(GRACE, &mut request).await {
                    Err(_) => check_interrupt()?,
                    Ok(Err(error)) if is_absent(&error) => return Ok(None),
                    Ok(answer) => return answer.map(Some).map_err(|error| self.place.explain(action, path, &error)),
                }
            }
        })
    }

    fn path(&self, key: &Key) -> PathBuf {
        format!("s3://{}/{key}", self.place.bucket).into()
    }

    fn object(&self, found: ObjectMeta) -> Result<Object> {
        let path = self.path(&found.location);
        let modified = Timestamp::from_second(found.last_modified.timestamp()).unwrap_or_default();
        Ok(Object { version: version(found.e_tag, &path)?, path, size: found.size, modified })
    }

    fn get(&self, path: &Path, options: GetOptions) -> Result<Option<(Vec<u8>, String)>> {
        let key = key(path)?;
        let request = async {
            let answer = self.quick.get_opts(&key, options).await?;
            let mut content = Vec::with_capacity((answer.range.end - answer.range.start) as usize);
            let (tag, mut pieces) = (answer.meta.e_tag.clone(), answer.into_stream());
            while let Some(piece) = pieces.try_next().await? {
                content.extend_from_slice(&piece);
            }
            Ok((content, tag))
        };
        self.ask("read", path, request)?.map(|(content, tag)| Ok((content, version(tag, path)?))).transpose()
    }
}

impl Store for Bucket {
    fn list(&self, folder: &Path, start: &str, is_deep: bool) -> Result<Entries> {
        let own = key(folder)?;
        let prefix = if own.as_ref().is_empty() { start.into() } else { format!("{own}/{start}") };
        let (mut entries, mut page_token) = (Entries::default(), None);
        loop {
            let options =
                PaginatedListOptions { delimiter: (!is_deep).then(|| "/".into()), page_token, ..Default::default() };
            let request = self.quick.list_paginated(Some(&*prefix).filter(|prefix| !prefix.is_empty()), options);
            let page = self.ask("list", folder, request)?.ok_or_else(|| self.place.no_bucket())?;
            for found in page.result.objects.into_iter().filter(|found| found.location != own) {
                entries.objects.push(self.object(found)?);
            }
            entries.folders.extend(page.result.common_prefixes.iter().map(|folder| self.path(folder)));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(entries);
            }
        }
    }

    fn find(&self, path: &Path) -> Result<Option<Object>> {
        let key = key(path)?;
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        // Some servers answer for a folder as if it were an object, but give it no ETag.
        let found =
            self.ask("read", path, self.quick.head(&key))?.filter(|found| found.size > 0 || found.e_tag.is_some());
        found.map(|found| self.object(found)).transpose()
    }

    fn read(&self, path: &Path) -> Result<Option<(Vec<u8>, String)>> {
        self.get(path, GetOptions::default())
    }

    fn read_range(&self, path: &Path, version: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let options =
            GetOptions { if_match: Some(format!("\"{version}\"")), range: Some(range.into()), ..Default::default() };
        let problem = "it was replaced or removed while it was being read".into();
        let unchanged = self.get(path, options)?.filter(|(_, found)| found == version);
        unchanged.map(|(content, _)| content).ok_or(Error::Input { path: path.into(), problem })
    }

    fn swap(&self, path: &Path, expected: Option<&str>, content: Vec<u8>) -> Result<Option<String>> {
        let update = |tag| PutMode::Update(UpdateVersion { e_tag: Some(format!("\"{tag}\"")), version: None });
        let (key, mode) = (key(path)?, expected.map_or(PutMode::Create, update));
        let put = || self.runtime.block_on(self.quick.put_opts(&key, content.clone().into(), mode.clone().into()));
        let again = |error| if is_unanswered(&error) { put() } else { Err(error) };
        match put().or_else(again).or_else(again) {
            Ok(written) => version(written.e_tag, path).map(Some),
            Err(Refusal::AlreadyExists { .. } | Refusal::Precondition { .. }) => Ok(None),
            Err(error) => Err(self.place.explain("write", path, &error)),
        }
    }

    fn upload(&self, path: &Path, size: u64, content: Content) -> Result<()> {
        let key = key(path)?;
        if size <= PART_BYTES {
            let client = if size < 64 << 10 { &self.quick } else { &self.patient };
            return self.call("write", path, client.put(&key, content(0..size)?.into())).map(drop);
        }
        let part_bytes = PART_BYTES.max(size.div_ceil(MOST_PARTS));
        let id = self.call("write", path, self.quick.create_multipart(&key))?;
        let parts = in_parallel(lanes_for(part_bytes), &Vec::from_iter(0..size.div_ceil(part_bytes)), |&number| {
            let bytes = content(number * part_bytes..size.min((number + 1) * part_bytes))?;
            self.call("write", path, self.patient.put_part(&key, &id, number as usize, bytes.into()))
        });
        let done = parts.and_then(|parts| self.call("write", path, self.patient.complete_multipart(&key, &id, parts)));
        done.map(drop).inspect_err(|_| _ = self.runtime.block_on(self.quick.abort_multipart(&key, &id)))
    }

    fn copy(&self, from: &Object, to: &Path) -> Result<()> {
        if from.size > LARGEST_COPY {
            return self.upload(to, from.size, &|range| self.read_range(&from.path, &from.version, range));
        }
        self.call("write", to, self.patient.copy(&key(&from.path)?, &key(to)?))
    }

    fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        let keys = paths.iter().map(|path| key(path)).collect::<Result<Vec<_>>>()?;
        let removed = self.patient.delete_stream(stream::iter(keys).map(Ok).boxed());
        self.call("remove", first, removed.try_for_each(|_| async { Ok(()) }))
    }
}
