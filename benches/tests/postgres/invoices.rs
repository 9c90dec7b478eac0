use deadpool_postgres::{Client, Pool};
use tindra::BoxError;
use tindra::services::{AsyncSink, Attempt, Resource, Token};

/// The table `invoices`. Each job has a staging table, in which each row names its attempt.
pub struct Invoices(pub Resource<Pool>);

impl Invoices {
    async fn client(&self) -> Result<Client, BoxError> {
        Ok(self.0.get().await?.get().await?)
    }
}

impl AsyncSink<(i64, i64)> for Invoices {
    type Writer = Attempt;
    type Prepared = String;

    async fn begin(&self, token: &Token) -> Result<(), BoxError> {
        let create = format!("CREATE TABLE staged_{token} (attempt text, LIKE invoices)");
        Ok(self.client().await?.batch_execute(&create).await?)
    }

    async fn open(&self, attempt: &Attempt) -> Result<Attempt, BoxError> {
        Ok(attempt.clone())
    }

    async fn write(&self, attempt: &mut Attempt, rows: Vec<(i64, i64)>) -> Result<(), BoxError> {
        let (token, (orders, cents)): (_, (Vec<_>, Vec<_>)) =
            (attempt.token(), rows.into_iter().unzip());
        let insert =
            format!("INSERT INTO staged_{token} SELECT $1, * FROM unnest($2::int8[], $3::int8[])");
        self.client().await?.execute(&insert, &[&attempt.name(), &orders, &cents]).await?;
        Ok(())
    }

    async fn prepare(&self, attempt: Attempt) -> Result<String, BoxError> {
        Ok(attempt.name())
    }

    async fn commit(&self, token: &Token, winners: Vec<String>) -> Result<(), BoxError> {
        let mut client = self.client().await?;
        let transaction = client.transaction().await?;
        let note = "INSERT INTO commits VALUES ($1) ON CONFLICT DO NOTHING";
        if transaction.execute(note, &[&token.as_str()]).await? == 1 {
            let staged =
                format!("SELECT order_id, cents FROM staged_{token} WHERE attempt = ANY($1)");
            transaction.execute(&format!("INSERT INTO invoices {staged}"), &[&winners]).await?;
        }
        transaction.batch_execute(&format!("DROP TABLE IF EXISTS staged_{token}")).await?;
        Ok(transaction.commit().await?)
    }

    async fn abort(&self, token: &Token) -> Result<(), BoxError> {
        let remove = format!("DROP TABLE IF EXISTS staged_{token}");
        Ok(self.client().await?.batch_execute(&remove).await?)
    }
}
