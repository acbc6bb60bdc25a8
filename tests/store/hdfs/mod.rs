//! Input and output on a real HDFS.

mod delays;
pub mod folder;
mod publishing;
mod reading;
mod refusals;
mod relay;

/// Writes each line of `in/*` once, to two parts.
const DISTINCT: &str = "[map]\nkey = 'line'\n[partition]\ncount = 2\n[reduce]\nkind = 'distinct'\n";

/// One of Hadoop's configuration files.
fn site(settings: &[(&str, &str)]) -> String {
    let mut xml = String::from("<configuration>");
    for (name, value) in settings {
        xml += &format!("<property><name>{name}</name><value>{value}</value></property>");
    }
    xml + "</configuration>"
}
