//! `Bucket`: how this process reaches one bucket of an object store.

use std::fmt;

use tindra_formats::Settings;

use crate::Error;
use crate::error::invalid;

/// The settings of one S3 bucket, for where the `AWS_*` variables will not do. Needs the `s3` feature.
///
/// They stay in this process: no [`Files`](super::Files) or [`Output`](super::Output) holds them, and
/// `Debug` shows only their names. On a cluster, register them before
/// [`serve_if_worker`](crate::Plans::serve_if_worker), so that each worker does.
///
/// ```no_run
/// use tindra::files::Bucket;
///
/// # let (id, secret) = ("", "");
/// Bucket::new("s3://sales").endpoint("http://127.0.0.1:9000").credentials(id, secret).register()?;
/// let files = tindra::Files::find("s3://sales/2025/*.csv")?;
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "the settings have no effect until they are registered"]
pub struct Bucket {
    url: String,
    settings: Settings,
}

impl Bucket {
    /// Names the bucket, as `s3://name`. It starts with no settings, whatever the environment has.
    ///
    /// ```no_run
    /// # use tindra::Files;
    /// # use tindra::files::Bucket;
    /// Bucket::new("s3://open-data").variable("AWS_SKIP_SIGNATURE", "true").register()?;
    /// let files = Files::find("s3://open-data/2025/")?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), settings: Settings::default() }
    }

    /// Sets the URL of a service other than Amazon's.
    ///
    /// ```no_run
    /// # use tindra::files::Bucket;
    /// # let (id, secret) = ("", "");
    /// let local = Bucket::new("s3://sales").endpoint("http://127.0.0.1:9000");
    /// local.credentials(id, secret).register()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        self.variable("AWS_ENDPOINT_URL", url)
    }

    /// Sets the region. The default is `us-east-1`.
    ///
    /// ```no_run
    /// # use tindra::files::Bucket;
    /// # let (id, secret) = ("", "");
    /// let in_stockholm = Bucket::new("s3://sales").region("eu-north-1");
    /// in_stockholm.credentials(id, secret).register()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn region(self, region: impl Into<String>) -> Self {
        self.variable("AWS_REGION", region)
    }

    /// Sets the access key's id and its secret.
    ///
    /// ```no_run
    /// # use tindra::files::Bucket;
    /// let (id, secret) = (std::env::var("SALES_KEY_ID")?, std::env::var("SALES_SECRET")?);
    /// Bucket::new("s3://sales").credentials(id, secret).register()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn credentials(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.variable("AWS_ACCESS_KEY_ID", id).variable("AWS_SECRET_ACCESS_KEY", secret)
    }

    /// Sets anything else by the name of its variable, such as `AWS_SESSION_TOKEN`.
    ///
    /// ```no_run
    /// # use tindra::files::Bucket;
    /// # let (id, secret, token) = ("", "", "");
    /// let temporary = Bucket::new("s3://sales").credentials(id, secret).variable("AWS_SESSION_TOKEN", token);
    /// temporary.register()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.settings.set(name, value);
        self
    }

    /// Makes these the bucket's settings, for every engine in the process. Register it again to
    /// change its keys. Nothing is sent to the service yet.
    ///
    /// ```no_run
    /// # use tindra::Files;
    /// # use tindra::files::Bucket;
    /// # let (id, secret) = ("", "");
    /// Bucket::new("s3://sales").credentials(id, secret).register()?;
    /// let files = Files::find("s3://sales/2025/*.csv")?; // signed with those keys
    /// # Ok::<(), tindra::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if a setting is unknown or wrong, or the feature is off.
    pub fn register(self) -> Result<(), Error> {
        self.settings
            .register(&self.url)
            .map_err(|error| invalid(format!("cannot register a bucket: {error}")).into())
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bucket")
            .field("settings", &Vec::from_iter(self.settings.names()))
            .finish_non_exhaustive()
    }
}
