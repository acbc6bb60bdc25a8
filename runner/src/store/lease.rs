//! Keeps a second run away from an output, where there is no kernel lock.
//!
//! The lease is an object that its holder keeps rewriting, each time only over its own last version. Another run
//! takes it over once it has watched it stand still for a whole term, so no two clocks have to agree.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::error::{Error, IoContext, Result};
use crate::output::companion;
use crate::work::check_interrupt;

const TERM_VARIABLE: &str = "MRRUN_LEASE_SECONDS";
const USUAL_SECONDS: u32 = 60;
const RENEWALS_PER_TERM: u32 = 20;

#[derive(Serialize, Deserialize)]
struct Claim {
    run: String,
    seconds: u32,
    /// Makes each version differ from the last.
    renewals: u64,
}

pub struct Lease {
    /// No other run has this name.
    pub run: String,
    holding: Arc<Mutex<Holding>>,
    _keeps_renewing: Sender<()>,
}

struct Holding {
    store: Arc<dyn Store>,
    path: PathBuf,
    claim: Claim,
    /// `None` unless it is held.
    version: Option<String>,
}

fn read(store: &dyn Store, path: &Path) -> Result<Option<(Claim, String)>> {
    let Some((json, version)) = store.read(path)? else { return Ok(None) };
    let foreign = |_| Error::UnsafeOutput { dir: path.into(), problem: "mrrun did not write this; move it".into() };
    Ok(Some((serde_json::from_slice(&json).map_err(foreign)?, version)))
}

impl Claim {
    fn term(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a claim is JSON")
    }
}

impl Holding {
    /// Whether the lease is held afterwards.
    fn write_over(&mut self, expected: Option<&str>) -> Result<bool> {
        self.claim.renewals += 1;
        self.version = match self.store.swap(&self.path, expected, self.claim.json())? {
            None => match read(&*self.store, &self.path)? {
                // A write of this run arrived, and its answer did not.
                Some((claim, version)) if claim.run == self.claim.run && Some(&*version) != expected => {
                    return self.write_over(Some(&version));
                }
                _ => None,
            },
            written => written,
        };
        Ok(self.version.is_some())
    }

    fn renew(&mut self) -> Result<bool> {
        self.version.clone().map_or(Ok(false), |version| self.write_over(Some(&version)))
    }

    /// Whether the lease was taken, and not found to have a living holder.
    fn take(&mut self) -> Result<bool> {
        let Some((other, version)) = read(&*self.store, &self.path)? else { return self.write_over(None) };
        let since = Instant::now();
        while since.elapsed() < other.term() {
            std::thread::sleep((other.term() / RENEWALS_PER_TERM).min(Duration::from_millis(500)));
            check_interrupt()?;
            match read(&*self.store, &self.path)? {
                None => return self.write_over(None),
                Some((_, now)) if now != version => return Ok(false),
                Some(_) => {}
            }
        }
        self.write_over(Some(&version))
    }

    /// A server that ignores conditions would let every run have the lease.
    fn check_conditions(&self) -> Result<()> {
        for unmet in [None, Some("00000000000000000000000000000000")] {
            if self.store.swap(&self.path, unmet, self.claim.json())?.is_some() {
                let problem = "ignores conditional writes, without which two runs could mix their output";
                return Err(Error::Store(format!("the server that holds {} {problem}", self.path.display())));
            }
        }
        Ok(())
    }
}

impl Lease {
    pub fn take(store: Arc<dyn Store>, target: &Path) -> Result<Self> {
        let seconds = std::env::var(TERM_VARIABLE).map_or(Some(USUAL_SECONDS), |text| text.parse().ok());
        let seconds = seconds.filter(|seconds| (1..=3600).contains(seconds));
        let seconds = seconds.ok_or_else(|| Error::Usage(format!("{TERM_VARIABLE} must be from 1 to 3600")))?;
        let run = format!("{}-{:016x}", Timestamp::now().as_second(), RandomState::new().hash_one(0));
        let claim = Claim { run: run.clone(), seconds, renewals: 0 };
        let pause = claim.term() / RENEWALS_PER_TERM;
        let mut holding = Holding { store, path: companion(target, "lock"), claim, version: None };
        if !holding.take()? {
            return Err(Error::Locked(target.into()));
        }
        let (holding, (_keeps_renewing, dropped)) = (Arc::new(Mutex::new(holding)), channel());
        let lease = Self { run, holding: holding.clone(), _keeps_renewing };
        holding.lock().check_conditions()?;
        let renew = move || {
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                // A failure shows when the run next confirms the lease.
                let _ = holding.lock().renew();
            }
        };
        std::thread::Builder::new().spawn(renew).during("start a thread to lock", target)?;
        Ok(lease)
    }

    /// Going by this machine's clock, which is good enough for a status.
    pub fn is_held(store: &dyn Store, target: &Path) -> Result<bool> {
        let path = companion(target, "lock");
        let Some(object) = store.find(&path)? else { return Ok(false) };
        let age = Timestamp::now().as_second() - object.modified.as_second();
        Ok(read(store, &path)?.is_some_and(|(claim, _)| age <= claim.seconds.into()))
    }

    /// On success, no other run can have the lease for half a term or more.
    pub fn confirm(&self) -> Result<()> {
        let mut holding = self.holding.lock();
        let lost = || Error::Failed("this run stalled for so long that another one took its output over".into());
        for _ in 0..3 {
            let asked = Instant::now();
            // An answer that was long on its way says nothing about now.
            if holding.renew()?.then(|| asked.elapsed()).ok_or_else(lost)? < holding.claim.term() / 2 {
                return Ok(());
            }
        }
        Err(Error::Store(format!("{} is written too slowly to be kept; raise {TERM_VARIABLE}", holding.path.display())))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // One that cannot be given up runs out.
        let mut holding = self.holding.lock();
        if holding.renew().unwrap_or(false) {
            let _ = holding.store.remove(std::slice::from_ref(&holding.path));
        }
        holding.version = None;
    }
}
