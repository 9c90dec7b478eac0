//! The settings that only Ray has, and connecting with them.

use std::time::Duration;

use tindra_lineage::FailureKind;
use tindra_ray::{Connection, Options};

use super::EngineBuilder;
use crate::Error;

impl EngineBuilder {
    /// Has Ray reserve so many CPUs for each worker, which then runs as many tasks at once. By
    /// default each node has one worker, which uses all its CPUs and reserves none.
    ///
    /// The engine asks for [`max_workers`](Self::max_workers) workers, or else for as many as the
    /// nodes could hold when it is built. Those that there is no room for wait, which makes Ray's autoscaler
    /// add nodes. A job that has no worker waits for [`worker_wait`](Self::worker_wait).
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use tindra::{Engine, Plans};
    ///
    /// let engine = Engine::builder()
    ///     .ray("10.0.0.1:6379", Plans::new())
    ///     .reserve_cpus(8)
    ///     .max_workers(20)
    ///     .release_idle_workers(Duration::from_secs(300))
    ///     .build()?;
    /// assert_eq!(engine.parallelism(), 160);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn reserve_cpus(mut self, per_worker: usize) -> Self {
        self.ray_options.reserved_cpus = Some(per_worker);
        self
    }

    /// On Ray, the most workers that the engine has at once, from 1 to 10,000. By default there is no limit. Unless
    /// CPUs are [reserved](Self::reserve_cpus), they go to the nodes with the most CPUs.
    ///
    /// ```no_run
    /// # use tindra::{Engine, Plans};
    /// // Uses four nodes at most, however large the cluster is.
    /// let engine = Engine::builder().ray("10.0.0.1:6379", Plans::new()).max_workers(4).build()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_workers(mut self, workers: usize) -> Self {
        self.ray_options.max_workers = Some(workers);
        self
    }

    /// On Ray, gives all the workers back once there has been no job for so long, so that the
    /// autoscaler can remove their nodes. By default they stay for as long as the engine does.
    ///
    /// The next job asks for them again, which takes seconds even if the nodes are still there.
    /// What they had cached or shuffled is computed again when it is needed.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use tindra::{Engine, Plans};
    /// let builder = Engine::builder().ray("10.0.0.1:6379", Plans::new());
    /// let engine = builder.release_idle_workers(Duration::from_secs(300)).build()?; // after five idle minutes
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn release_idle_workers(mut self, after: Duration) -> Self {
        self.ray_options.idle_time = Some(after);
        self
    }

    pub(super) fn connect_to_ray(&self, address: &str) -> Result<Connection, Error> {
        let scratch_root = self.scratch_dir.as_ref().and_then(|it| std::path::absolute(it).ok());
        tindra_ray::connect(address, &Options { scratch_root, ..self.ray_options.clone() })
            .map_err(|error| Error::new(FailureKind::Cluster, error.to_string()))
    }

    /// The slots that it will have at least, once Ray has granted all that it asks for.
    pub(super) fn reserved_slots(&self) -> usize {
        self.ray_options.reserved_cpus.unwrap_or(0) * self.ray_options.max_workers.unwrap_or(1)
    }
}
