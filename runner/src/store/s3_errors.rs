//! Says why a request to S3 failed.
//!
//! A server's answer may echo the key and the session token, so only its status and its code are ever shown.

use std::path::Path;

use object_store::Error as Refusal;
use object_store::client::{HttpError, HttpErrorKind};

use crate::error::Error;

pub struct Place {
    pub bucket: String,
    /// As messages name it.
    server: String,
}

/// Whether the object, or the version that was asked for, is not there.
pub fn is_absent(error: &Refusal) -> bool {
    matches!(error, Refusal::NotFound { .. } | Refusal::Precondition { .. })
        && code(&error.to_string()) != Some("NoSuchBucket")
}

/// The client does not repeat a conditional write after this, as it may have arrived.
pub fn is_unanswered(error: &Refusal) -> bool {
    let mut kinds = causes(error).filter_map(|cause| cause.downcast_ref().map(HttpError::kind));
    kinds.any(|kind| matches!(kind, HttpErrorKind::Timeout | HttpErrorKind::Interrupted))
}

/// The letters and digits after `mark`.
fn word_after<'t>(text: &'t str, mark: &str) -> Option<&'t str> {
    text.split_once(mark)?.1.split(|each: char| !each.is_ascii_alphanumeric()).next()
}

fn code(text: &str) -> Option<&str> {
    word_after(text, "<Code>").or_else(|| word_after(text, "(code: "))
}

impl Place {
    pub fn new(bucket: &str, endpoint: Option<&str>, region: Option<String>) -> Result<Self, Error> {
        let is_usable = |url: &str| {
            let has_scheme = url.starts_with("http://") || url.starts_with("https://");
            has_scheme && !url.contains(['@', '?', '#', ' ']) && url.is_ascii() && reqwest::Url::parse(url).is_ok()
        };
        if !endpoint.is_none_or(is_usable) {
            let wanted = "a URL such as https://host:9000, with no password in it";
            return Err(Error::Store(format!("the S3 endpoint (AWS_ENDPOINT_URL) must be {wanted}")));
        }
        // These go into headers, and the client panics over a line end there.
        let in_headers = ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"];
        let is_spoiled =
            |name: &&str| std::env::var(name).is_ok_and(|text| !text.chars().all(|c| c.is_ascii_graphic()));
        if let Some(name) = in_headers.into_iter().find(is_spoiled) {
            return Err(Error::Store(format!("{name} has a space, a line end or a character that is not ASCII in it")));
        }
        let amazon = || format!("Amazon S3 in {}", region.as_deref().unwrap_or("us-east-1"));
        Ok(Self { bucket: bucket.into(), server: endpoint.map_or_else(amazon, String::from) })
    }

    pub fn bad_settings(&self, error: &Refusal) -> Error {
        let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
        Error::Store(format!("the AWS_* variables cannot be used for {}: {cause}", self.server))
    }

    pub fn no_credentials(&self) -> Error {
        Error::Store(format!(
            "there are no credentials for s3://{}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY \
             (no role gave any, and ~/.aws is not read)",
            self.bucket
        ))
    }

    pub fn no_bucket(&self) -> Error {
        Error::Store(format!("there is no bucket {} at {}", self.bucket, self.server))
    }

    pub fn explain(&self, action: &str, path: &Path, error: &Refusal) -> Error {
        let (text, server) = (error.to_string(), &self.server);
        let failed = |cause: &str| format!("cannot {action} {}: {cause}", path.display());
        let status = word_after(&text, "status code: ");
        let reason = code(&text).map(String::from).or_else(|| status.map(|status| format!("HTTP {status}")));
        match (status, reason.as_deref()) {
            (_, Some("NoSuchBucket")) => self.no_bucket(),
            (_, Some("RequestTimeTooSkewed")) => {
                Error::Store(failed(&format!("this machine's clock is too far from that of {server}")))
            }
            (_, Some("AuthorizationHeaderMalformed")) => self.wrong_region(),
            (Some("401" | "403"), Some(reason)) | (_, Some(reason @ ("ExpiredToken" | "InvalidToken"))) => {
                let advice = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN and what they may do";
                Error::Store(failed(&format!("{server} refused the credentials ({reason}); {advice}")))
            }
            (status, Some(reason)) => {
                let message = failed(&format!("{server} answered {reason}"));
                if status.is_some_and(|status| status.starts_with('5')) {
                    Error::Store(message)
                } else {
                    Error::Failed(message)
                }
            }
            _ if text.contains("redirect without LOCATION") => self.wrong_region(),
            _ if causes(error).any(|cause| cause.is::<HttpError>()) => {
                let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
                Error::Store(failed(&format!("{server} cannot be reached ({cause})")))
            }
            _ if matches!(error, Refusal::InvalidPath { .. }) => Error::Failed(failed(&text)),
            _ => Error::Store(failed(&format!("the answer of {server} is not that of an S3 server"))),
        }
    }

    fn wrong_region(&self) -> Error {
        Error::Store(format!("the bucket {} is in another region than was asked for; set AWS_REGION", self.bucket))
    }
}

fn causes(error: &Refusal) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}
