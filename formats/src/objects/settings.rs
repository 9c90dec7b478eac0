//! How this process reaches each bucket. Settings hold secrets, so they are never serialized or shown.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, io};

use super::{Location, Store};

const ENDPOINTS: [&str; 3] = ["endpoint_url_s3", "endpoint_url", "endpoint"];

/// By the names of the `AWS_*` variables, without that and in lower case.
#[derive(Clone, Default)]
pub struct Settings(pub(super) BTreeMap<String, String>);

struct KnownBucket {
    settings: Settings,
    /// Made on first use, unless the settings were registered.
    store: Option<Arc<dyn Store>>,
}

static BUCKETS: LazyLock<Mutex<HashMap<String, KnownBucket>>> = LazyLock::new(Mutex::default);

fn buckets() -> MutexGuard<'static, HashMap<String, KnownBucket>> {
    BUCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Settings {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        let name = name.to_ascii_lowercase();
        self.0.insert(name.strip_prefix("aws_").unwrap_or(&name).to_owned(), value.into());
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Makes them those of the bucket at `url` from now on, in place of the environment's.
    pub fn register(self, url: &str) -> io::Result<()> {
        let location = Location::parse(url.as_ref())?.filter(|location| location.key.is_empty());
        let Location { bucket, .. } =
            &location.ok_or_else(|| io::Error::other("name it as s3://name"))?;
        #[cfg(feature = "s3")]
        super::s3::check_names(&self)?;
        let store = Some(self.connect(bucket)?);
        buckets().insert(bucket.to_owned(), KnownBucket { settings: self, store });
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn endpoint(&self) -> Option<&str> {
        ENDPOINTS.iter().find_map(|name| self.get(name))
    }

    fn from_environment() -> Self {
        let mut settings = Self::default();
        for (name, value) in env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && name.starts_with("AWS_")
                && !value.is_empty()
            {
                settings.set(name, value.trim());
            }
        }
        settings
    }

    fn with<R>(bucket: &str, look: impl FnOnce(&mut KnownBucket) -> R) -> R {
        let unknown = || KnownBucket { settings: Self::from_environment(), store: None };
        look(buckets().entry(bucket.to_owned()).or_insert_with(unknown))
    }

    pub(super) fn has_own_endpoint(bucket: &str) -> bool {
        Self::with(bucket, |known| known.settings.endpoint().is_some())
    }

    pub(super) fn store_of(bucket: &str) -> io::Result<Arc<dyn Store>> {
        // Not under the lock, since loading the system's certificates takes a while.
        match Self::with(bucket, |known| known.store.clone().ok_or_else(|| known.settings.clone()))
        {
            Ok(store) => Ok(store),
            Err(settings) => {
                let store = settings.connect(bucket)?;
                Ok(Self::with(bucket, |known| Arc::clone(known.store.get_or_insert(store))))
            }
        }
    }

    #[cfg(feature = "s3")]
    fn connect(&self, bucket: &str) -> io::Result<Arc<dyn Store>> {
        super::s3::connect(bucket, self)
    }

    #[cfg(not(feature = "s3"))]
    fn connect(&self, _: &str) -> io::Result<Arc<dyn Store>> {
        Err(io::Error::new(io::ErrorKind::InvalidInput, "s3:// needs tindra's `s3` feature"))
    }
}
