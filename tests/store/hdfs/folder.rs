//! A folder of its own on the test cluster, with a sandbox to run jobs from.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use hdfs_native::WriteOptions;
use hdfs_native::sync::{Client, ClientBuilder};

use crate::store::bucket::ran;
use crate::support::{Ran, Sandbox};

/// Whom mrrun acts as. The tests' own client is the superuser.
pub const USER: &str = "etl";
/// As `scripts/test-cluster` sets it.
pub const BLOCK_BYTES: usize = 1 << 20;

pub fn variable(name: &str) -> String {
    std::env::var(name).expect("scripts/test-cluster runs this test")
}

pub fn name_node() -> String {
    variable("MRRUN_TEST_HDFS_ADDRESS")
}

pub fn configuration() -> String {
    variable("MRRUN_TEST_HDFS") + "/conf"
}

/// Inherits no variable, so that no cluster of the user's is reached.
pub fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command
        .env_clear()
        .env("HADOOP_USER_NAME", USER)
        .env("MRRUN_LEASE_SECONDS", "1")
        .env("TMPDIR", sandbox.path(""));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub struct Folder {
    pub client: Client,
    pub sandbox: Sandbox,
    root: String,
}

impl Folder {
    pub fn new() -> Self {
        let client = ClientBuilder::new()
            .with_url(format!("hdfs://{}", name_node()))
            .with_config_dir(configuration())
            .with_user("hdfs")
            .build()
            .unwrap();
        let sandbox = Sandbox::new();
        let unique = sandbox.path("").file_name().unwrap().display().to_string();
        let root = format!("/test{unique}");
        client.mkdirs(&root, 0o755, true).unwrap();
        client.set_owner(&root, Some(USER), None).unwrap();
        Self {
            client,
            sandbox,
            root,
        }
    }

    /// With `job` as `job.toml`, and its output for `input` in `out`.
    pub fn with_output(job: &str, input: &str) -> Self {
        let folder = Self::new();
        folder.sandbox.job(job);
        folder.publish(input).exits(0);
        folder
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn url(&self, name: &str) -> String {
        self.url_at(&name_node(), name)
    }

    pub fn url_at(&self, address: &str, name: &str) -> String {
        format!("hdfs://{address}{}", self.path(name))
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        // The NameNode may put off a third block, which this client does not wait for.
        assert!(content.as_ref().len() <= 2 * BLOCK_BYTES);
        let options = WriteOptions::default().overwrite(true);
        let mut file = self.client.create(&self.path(name), options).unwrap();
        file.write_all(content.as_ref()).unwrap();
        file.close().unwrap();
    }

    /// By path in `folder`, every file below it.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let folder = self.path(folder);
        let mut files = BTreeMap::new();
        for found in self.client.list_status(&folder, true).unwrap() {
            if !found.isdir {
                let file = self.client.read(&found.path).unwrap();
                let content = file.read_range(0, found.length).unwrap();
                files.insert(found.path[folder.len() + 1..].into(), content.into());
            }
        }
        files
    }

    /// The sorted lines of an output, which must be whole.
    pub fn lines(&self, output: &str) -> Vec<String> {
        let files = self.files(output);
        assert!(files.contains_key("_SUCCESS") && files.contains_key("_report.json"));
        let mut lines = Vec::new();
        for (name, content) in files {
            if name.contains("part-") {
                let text = String::from_utf8(content).unwrap();
                lines.extend(text.lines().map(String::from));
            }
        }
        lines.sort();
        lines
    }

    /// What is at the top, hidden or not.
    pub fn names(&self) -> Vec<String> {
        let listed = self.client.list_status(&self.root, false).unwrap();
        let name = |path: &str| path[self.root.len() + 1..].to_string();
        listed.iter().map(|found| name(&found.path)).collect()
    }

    /// Copies `folder` to the same place in the sandbox.
    pub fn fetch(&self, folder: &str) {
        for (name, content) in self.files(folder) {
            self.sandbox.write(&format!("{folder}/{name}"), content);
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command(&self.sandbox, arguments);
        command.env("HADOOP_CONF_DIR", configuration());
        command
    }

    pub fn mrrun(&self, arguments: &[&str]) -> Ran {
        ran(self.command(arguments).output())
    }

    /// Runs `job.toml` on this local input, to `out` on the cluster.
    pub fn publish(&self, input: &str) -> Ran {
        ran(self.publish_command(&name_node(), input).output())
    }

    /// What `publish` runs, by way of the NameNode or relay at `address`.
    pub fn publish_command(&self, address: &str, input: &str) -> Command {
        self.sandbox.write("in/0.txt", input);
        self.command(&["job.toml", "--output", &self.url_at(address, "out")])
    }
}
