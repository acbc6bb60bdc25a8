//! A worker dies with finished map tasks on it.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::{assert_same, copy_of_project, local, on_spark, ran, take_outputs};

#[test]
#[ignore = "needs scripts/test-cluster"]
fn tasks_that_run_again_count_once() {
    let sandbox = copy_of_project();
    let day = "examples/data/stb/20120917.txt";
    sandbox.write(day, fs::read(sandbox.path(day)).unwrap().repeat(30));
    let jobs = ["jobs.d/stb.toml", "jobs.d", "examples/plugins/flow.toml"];
    ran(&mut local(&sandbox, &jobs)).exits(0);
    let expected = take_outputs(&sandbox);

    let mut command = on_spark(&sandbox, &jobs);
    command.args(["--split-size", "1500", "--spark-log", "log"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut run = command.spawn().unwrap();
    let log = || fs::read_to_string(sandbox.path("log")).unwrap_or_default();
    while !["(executor 0) (", "(executor 1) ("].iter().all(|finished| log().contains(finished)) {
        assert!(run.try_wait().unwrap().is_none(), "{}", log());
        std::thread::sleep(Duration::from_millis(20));
    }
    let worker = std::env::var("MRRUN_TEST_SPARK_WORKER").unwrap().parse().unwrap();
    kill_process_group(Pid::from_raw(worker).unwrap(), Signal::KILL).unwrap();

    crate::store::bucket::ran(run.wait_with_output()).exits(0);
    assert!(log().contains("Resubmitted"), "{}", log());
    assert_same(&take_outputs(&sandbox), &expected, 14);
}
