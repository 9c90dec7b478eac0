use deadpool_postgres::Pool;
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tindra::BoxError;
use tindra::services::{AsyncSource, Resource};

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: i64,
    pub cents: i64,
}

/// The table `orders`, a range of ids to each partition.
pub struct Orders {
    pub database: Resource<Pool>,
    /// Partition `n` has the ids from `bounds[n]` to just before `bounds[n + 1]`.
    pub bounds: Vec<i64>,
}

impl AsyncSource for Orders {
    type Item = Order;

    fn partitions(&self) -> usize {
        self.bounds.len() - 1
    }

    async fn open(
        &self,
        n: usize,
    ) -> Result<impl Stream<Item = Result<Order, BoxError>>, BoxError> {
        let client = self.database.get().await?.get().await?;
        let select = "SELECT id, cents FROM orders WHERE id >= $1 AND id < $2 ORDER BY id";
        let rows = client.query_raw(select, &self.bounds[n..=n + 1]).await?;
        Ok(rows.map(move |row| {
            // The connection must not go back to its pool while rows are still coming.
            let (row, _client) = (row?, &client);
            Ok(Order { id: row.try_get("id")?, cents: row.try_get("cents")? })
        }))
    }
}
