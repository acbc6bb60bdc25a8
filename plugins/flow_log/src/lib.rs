//! The smallest parser: three fields of a tab-separated log, as slices of the record.

use memchr::memchr_iter;
use mrrun_sdk::{Output, Parser, Plugin, Result, Setup};

#[derive(Clone)]
struct FlowLog;

impl Plugin for FlowLog {
    const NAME: &str = "flow_log";
    const DOC: &str = "Mobile traffic: `phone` is the second field; `up` and `down` come before the last.";
    type Options = ();

    fn new((): (), setup: &mut Setup) -> Result<Self> {
        setup.fields(["phone", "up", "down"]);
        Ok(Self)
    }
}

impl Parser for FlowLog {
    #[inline]
    fn parse(&mut self, record: &str, out: &mut Output) -> Result {
        let record = record.as_bytes();
        let mut tabs = memchr_iter(b'\t', record);
        let (Some(first), Some(second), Some(last), Some(before_down), Some(before_up)) =
            (tabs.next(), tabs.next(), tabs.next_back(), tabs.next_back(), tabs.next_back())
        else {
            return Err("the record has fewer than 6 fields".into());
        };
        out.emit([&record[first + 1..second], &record[before_up + 1..before_down], &record[before_down + 1..last]]);
        Ok(())
    }
}

mrrun_sdk::export!(parser FlowLog);
