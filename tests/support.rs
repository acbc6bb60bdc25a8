//! A scratch folder to run the binary in, and ways to look at what it published.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Ways to run a job, which must all give one result: any thread count, tiny blocks, forced spills,
/// and each set of vector routines that this machine can run.
pub const STRATEGIES: [&[&str]; 4] = [
    &["--threads", "1", "--instructions", "avx2"],
    &["--threads", "3", "--block-bytes", "7"],
    &[
        "--threads",
        "2",
        "--block-bytes",
        "200",
        "--spill-bytes",
        "1",
        "--instructions",
        "portable",
    ],
    &[],
];

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub struct Sandbox {
    /// Removes the folder when it is dropped.
    _folder: tempfile::TempDir,
    /// Its path with no links in it, as messages show it.
    root: PathBuf,
}

/// What a run printed, with the sandbox's path as `$ROOT`.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// What an output folder holds, less the times and sizes that vary.
#[derive(Debug, PartialEq)]
pub struct Published {
    /// By path, unpacked.
    pub parts: BTreeMap<String, String>,
    pub rejected: Vec<serde_json::Value>,
    pub records: serde_json::Value,
    pub counters: serde_json::Value,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    /// `job.toml` reads `in/*` and publishes `out`.
    /// `body` may have its own `[input]` and `[output]` keys.
    pub fn with_job(body: &str, inputs: &[impl AsRef<[u8]>]) -> Self {
        let sandbox = Self::new();
        sandbox.job(body);
        for (number, input) in inputs.iter().enumerate() {
            sandbox.write(&format!("in/{number}.txt"), input);
        }
        sandbox
    }

    /// Writes `job.toml`, adding the input's `glob` and the output's `dir` to `body`.
    pub fn job(&self, body: &str) {
        let mut job = format!("{body}\n");
        for (section, line) in [
            ("[input]\n", "glob = \"in/*\"\n"),
            ("[output]\n", "dir = \"out\"\n"),
        ] {
            let filled = format!("{section}{line}");
            if job.contains(section) {
                job = job.replacen(section, &filled, 1);
            } else {
                job += &filled;
            }
        }
        self.write("job.toml", job);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mrrun"));
        command.args(arguments).current_dir(&self.root);
        command
    }

    pub fn mrrun(&self, arguments: &[&str]) -> Ran {
        self.ran(self.command(arguments).output().unwrap())
    }

    /// As `mrrun`, with `input` coming through a pipe.
    pub fn piped(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.command(arguments);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let input = input.as_ref();
        std::thread::scope(|scope| {
            // A run that fails may leave its input unread.
            scope.spawn(move || pipe.write_all(input));
            self.ran(child.wait_with_output().unwrap())
        })
    }

    fn ran(&self, output: Output) -> Ran {
        Ran {
            code: output.status.code(),
            stdout: self.without_paths(&output.stdout),
            stderr: self.without_paths(&output.stderr),
        }
    }

    /// Hides the paths that differ from machine to machine.
    fn without_paths(&self, text: &[u8]) -> String {
        String::from_utf8_lossy(text)
            .replace(self.root.to_str().unwrap(), "$ROOT")
            .replace(project().to_str().unwrap(), "$PROJECT")
    }

    /// Runs `job.toml` in every way, and returns the one result.
    #[track_caller]
    pub fn run(&self) -> Published {
        self.replay(&["job.toml"], &["out"]).remove(0)
    }

    /// Runs these arguments in every way, and returns the one result in each of `dirs`.
    #[track_caller]
    pub fn replay(&self, arguments: &[&str], dirs: &[&str]) -> Vec<Published> {
        let run = |strategy: &[&str]| self.mrrun(&[arguments, strategy].concat());
        let published =
            || -> Vec<Published> { dirs.iter().map(|dir| self.published(dir)).collect() };
        let [first, others @ ..] = STRATEGIES;
        run(first).exits(0);
        let expected = published();
        for strategy in others {
            // Or a dated job would be up to date.
            for dir in dirs {
                fs::remove_dir_all(self.path(dir)).unwrap();
            }
            run(strategy).exits(0);
            assert_eq!(published(), expected, "with {strategy:?}");
        }
        expected
    }

    /// Runs `job.toml` in every way, each of which must exit with `code`. Returns the last.
    #[track_caller]
    pub fn fails(&self, code: i32) -> Ran {
        let mut runs = Vec::new();
        for strategy in STRATEGIES {
            runs.push(self.mrrun(&[&["job.toml"], strategy].concat()).exits(code));
        }
        runs.pop().unwrap()
    }

    pub fn report(&self, dir: &str) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path(dir).join("_report.json")).unwrap()).unwrap()
    }

    /// Each part's path and bytes.
    pub fn stored_parts(&self, dir: &str) -> BTreeMap<String, Vec<u8>> {
        let report = self.report(dir);
        let names = report["parts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|part| part["path"].as_str().unwrap());
        names
            .map(|name| {
                (
                    name.to_string(),
                    fs::read(self.path(dir).join(name)).unwrap(),
                )
            })
            .collect()
    }

    pub fn published(&self, dir: &str) -> Published {
        let report = self.report(dir);
        let parts = self.stored_parts(dir);
        let dir = self.path(dir);
        assert!(dir.join("_SUCCESS").exists());
        let part = |(name, stored): (String, Vec<u8>)| {
            let text = self.without_paths(&unpacked(&name, &stored));
            (name, text)
        };
        let rejected =
            self.without_paths(&fs::read(dir.join("_rejected.jsonl")).unwrap_or_default());
        Published {
            parts: parts.into_iter().map(part).collect(),
            rejected: rejected
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
            records: report["records"].clone(),
            counters: report["counters"].clone(),
        }
    }
}

/// Undoes the codec that the name's extension stands for.
/// gzip must be one member, as some readers stop there.
pub fn unpacked(name: &str, stored: &[u8]) -> Vec<u8> {
    let mut reader: Box<dyn Read> = match name.rsplit('.').next().unwrap() {
        "gz" => Box::new(flate2::read::GzDecoder::new(stored)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(stored)),
        "zst" => Box::new(zstd::Decoder::new(stored).unwrap()),
        "bz2" => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
        "xz" => Box::new(liblzma::read::XzDecoder::new_multi_decoder(stored)),
        "lz4" => Box::new(lz4_flex::frame::FrameDecoder::new(stored)),
        _ => Box::new(stored),
    };
    let mut bytes = Vec::new();
    // The lz4 decoder reports an end after each frame.
    while reader.read_to_end(&mut bytes).unwrap() > 0 {}
    bytes
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(
                self.stderr.contains(text) || self.stdout.contains(text),
                "no {text:?} in:\n{}{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }
}

impl Published {
    /// All parts, in order.
    pub fn text(&self) -> String {
        self.parts.values().map(String::as_str).collect()
    }

    pub fn rejected_lines(&self) -> Vec<u64> {
        self.rejected
            .iter()
            .map(|bad| bad["line"].as_u64().unwrap())
            .collect()
    }
}

/// For snapshots. A line's closing tab shows as an arrow.
impl std::fmt::Display for Published {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (name, text) in &self.parts {
            write!(formatter, "== {name}\n{}", text.replace("\t\n", "→\n"))?;
        }
        if !self.rejected.is_empty() {
            writeln!(formatter, "== _rejected.jsonl")?;
            for bad in &self.rejected {
                writeln!(formatter, "{bad}")?;
            }
        }
        writeln!(formatter, "== records\n{}\n== counters", self.records)?;
        for (group, counters) in self.counters.as_object().unwrap() {
            writeln!(formatter, "{group}: {counters}")?;
        }
        Ok(())
    }
}
