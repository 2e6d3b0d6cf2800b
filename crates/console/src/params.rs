//! Reads what a browser sent: a query string, or a form and perhaps a file.

use axum::{
    body::{Bytes, to_bytes},
    extract::Request,
    http::{StatusCode, header},
};
use http_body_util::LengthLimitError;
use multer::{Constraints, Multipart, SizeLimit};
use serde::de::DeserializeOwned;

use crate::error::{PageError, Result};

/// The names and values of a query string or a form, in order. A name can occur several times.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Params(pub Vec<(String, String)>);

pub(crate) struct Upload {
    pub name: String,
    pub bytes: Bytes,
}

impl Params {
    /// Browsers send every line break as CRLF, which would make an untouched text of several lines look
    /// edited.
    pub fn decode(bytes: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(bytes)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// The value exactly as it was typed, even if it is blank.
    pub fn typed(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The trimmed value, or None if it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.typed(name).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| PageError::invalid(format!("`{name}` is empty. Fill it in")))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn all<'i>(&'i self, name: &'i str) -> impl Iterator<Item = &'i str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A copy without the blank values.
    pub fn filled(&self) -> Self {
        Self(self.0.iter().filter(|(_, value)| !value.trim().is_empty()).cloned().collect())
    }

    /// Reads all of the values as one of the hub's query types, such as `EntryQuery`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_urlencoded::from_str(&self.filled().encode())
            .map_err(|error| PageError::invalid(format!("this address cannot be read: {error}")))
    }

    /// Reads one value as a number, or as the code of one of the hub's enums.
    pub fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |value: &str| {
            let alone = Self(vec![(name.into(), value.into())]).encode();
            let pairs: Option<Vec<(String, T)>> = serde_urlencoded::from_str(&alone).ok();
            let misfit = || PageError::invalid(format!("`{name}` cannot be `{value:.80}`"));
            Ok(pairs.into_iter().flatten().next().ok_or_else(misfit)?.1)
        };
        self.get(name).map(read).transpose()
    }
}

fn too_large(limit: usize) -> PageError {
    let remedy = "Send less at once, or use `crosstie load`, which takes a file of any size";
    PageError::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("this is over the limit of {limit} bytes. {remedy}"),
    )
}

pub(crate) fn boundary_of(request: &Request) -> Option<String> {
    multer::parse_boundary(request.headers().get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
}

pub(crate) async fn read_form(request: Request, limit: usize) -> Result<Params> {
    let unreadable = |error: axum::Error| match error.into_inner() {
        error if error.is::<LengthLimitError>() => too_large(limit),
        error => PageError::invalid(format!("the form did not arrive whole ({error}). Send it again")),
    };
    Ok(Params::decode(&to_bytes(request.into_body(), limit).await.map_err(unreadable)?))
}

pub(crate) async fn read_upload(
    request: Request,
    boundary: String,
    limit: usize,
) -> Result<(Params, Option<Upload>)> {
    let within = Constraints::new().size_limit(SizeLimit::new().whole_stream(limit as u64));
    let mut parts = Multipart::with_constraints(request.into_body().into_data_stream(), boundary, within);
    let unreadable = |error| match error {
        multer::Error::StreamSizeExceeded { .. } => too_large(limit),
        error => PageError::invalid(format!("the file did not arrive whole ({error}). Send it again")),
    };
    let (mut form, mut upload) = (Params::default(), None);
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        match (part.name().unwrap_or_default().to_string(), part.file_name().map(String::from)) {
            (_, Some(name)) => {
                upload = Some(Upload { name, bytes: part.bytes().await.map_err(unreadable)? });
            }
            (name, None) => form.0.push((name, part.text().await.map_err(unreadable)?)),
        }
    }
    Ok((form, upload.filter(|upload| !upload.name.is_empty())))
}
