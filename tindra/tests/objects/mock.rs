//! One bucket in memory, for where there is no real server. Its pages are short, so that listings have several.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::http::Message;

const PAGE: usize = 50;

#[derive(Default)]
pub struct Mock {
    objects: BTreeMap<String, Object>,
    uploads: HashMap<String, BTreeMap<u32, Vec<u8>>>,
    next_upload: u32,
}

struct Object {
    tag: String,
    bytes: Arc<[u8]>,
}

impl Mock {
    pub fn answer(&mut self, request: &Message) -> Message {
        let (key, upload) = (request.key(), request.query("uploadId"));
        let tag = self.objects.get(&key).map(|object| &*object.tag);
        if request.header("if-match").is_some_and(|expected| tag.is_some_and(|tag| tag != expected))
            || (request.header("if-none-match").is_some() && tag.is_some())
        {
            return Message::refusal(412, "PreconditionFailed");
        }
        match (request.method(), upload) {
            (_, Some(id)) if !self.uploads.contains_key(&id) => {
                Message::refusal(404, "NoSuchUpload")
            }
            ("PUT", Some(id)) => {
                let number = request.query("partNumber").unwrap().parse().unwrap();
                self.uploads.get_mut(&id).unwrap().insert(number, request.body.clone());
                Message::response(200, "").with("etag", number)
            }
            ("POST", Some(id)) => {
                let bytes = self.uploads.remove(&id).unwrap().into_values().flatten().collect();
                let tag = self.store(key, bytes);
                Message::response(200, format!("<Result><ETag>{tag}</ETag></Result>"))
            }
            ("DELETE", Some(id)) => {
                self.uploads.remove(&id).map(|_| Message::response(204, "")).unwrap()
            }
            ("POST", None) if request.query("uploads").is_some() => {
                self.next_upload += 1;
                self.uploads.insert(self.next_upload.to_string(), BTreeMap::new());
                Message::response(
                    200,
                    format!("<Result><UploadId>{}</UploadId></Result>", self.next_upload),
                )
            }
            ("POST", None) => {
                let keys = request
                    .elements("Key")
                    .into_iter()
                    .inspect(|key| drop(self.objects.remove(key)));
                let deleted: String =
                    keys.map(|key| format!("<Deleted><Key>{key}</Key></Deleted>")).collect();
                Message::response(200, format!("<DeleteResult>{deleted}</DeleteResult>"))
            }
            ("PUT", None) if tag.is_none() && request.header("if-match").is_some() => {
                Message::refusal(404, "NoSuchKey")
            }
            ("PUT", None) => {
                Message::response(200, "").with("etag", self.store(key, request.body.clone()))
            }
            ("GET", None) if key.is_empty() => self.list(request),
            _ => self.get(&key, request),
        }
    }

    fn store(&mut self, key: String, bytes: Vec<u8>) -> String {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let tag = format!("\"{:x}\"", hasher.finish());
        self.objects.insert(key, Object { tag: tag.clone(), bytes: bytes.into() });
        tag
    }

    fn list(&self, request: &Message) -> Message {
        let prefix = request.query("prefix").unwrap_or_default();
        let start = request.query("continuation-token").unwrap_or_else(|| prefix.clone());
        let mut found = self.objects.range(start..).take_while(|(key, _)| key.starts_with(&prefix));
        let mut xml = String::new();
        for (key, Object { tag, bytes }) in found.by_ref().take(PAGE) {
            let facts = format!(
                "<Size>{}</Size><LastModified>2025-01-01T00:00:00Z</LastModified>",
                bytes.len()
            );
            xml += &format!("<Contents><Key>{key}</Key><ETag>{tag}</ETag>{facts}</Contents>");
        }
        xml.extend(
            found
                .next()
                .map(|(key, _)| format!("<NextContinuationToken>{key}</NextContinuationToken>")),
        );
        Message::response(200, format!("<ListBucketResult>{xml}</ListBucketResult>"))
    }

    fn get(&self, key: &str, request: &Message) -> Message {
        let Some(Object { tag, bytes }) = self.objects.get(key) else {
            let body = if request.method() == "HEAD" {
                ""
            } else {
                "<Error><Code>NoSuchKey</Code></Error>"
            };
            return Message::response(404, body);
        };
        let range =
            request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let response =
            match range.map(|(first, last)| [first, last].map(|it| it.parse::<usize>().unwrap())) {
                _ if request.method() == "HEAD" => {
                    Message::response(200, "").with("content-length", bytes.len())
                }
                None => Message::response(200, &bytes[..]),
                Some([first, last]) => Message::response(206, &bytes[first..=last])
                    .with("content-range", format!("bytes {first}-{last}/{}", bytes.len())),
            };
        response.with("etag", tag).with("last-modified", "Wed, 01 Jan 2025 00:00:00 GMT")
    }
}
