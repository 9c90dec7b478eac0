//! Plans that are written in place or may fail, resources, and the engine's settings.

use std::num::ParseIntError;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use tindra::services::{Calls, Limit, Resource};
use tindra::{Action, BoxError, Dataset, Engine, EngineId, Error, Plans, plan};

use super::support::{Outcome, builder, engine, in_order, numbers};

struct Shop {
    price: u64,
}

fn with_shop(plans: Plans) -> Plans {
    plans.provide("shop", || async { Ok(Shop { price: 10 }) })
}

fn total(engine: &Engine, (limit, calls): (Limit, Calls)) -> Action<u64> {
    let shop: Resource<Shop> = engine.resource::<Shop>("shop");
    let price = |items: u64| async move {
        let shop: Result<&Shop, Error> = shop.get().await;
        Ok::<u64, BoxError>(items * shop?.price)
    };
    numbers(engine, 0..4).map_async(limit, std::future::ready).try_map_async(calls, price).sum()
}

fn count_to(engine: &Engine, end: String) -> Result<Action<u64>, ParseIntError> {
    Ok(numbers(engine, 0..end.parse()?).count())
}

#[test]
fn a_plan_in_place_needs_no_registering() -> Outcome {
    let engine = builder().in_process_cluster(2, Plans::new()).build()?;
    let (all, least): (Dataset<u64>, u64) = (plan!(|engine| numbers(engine, 0..10)), 7);
    let large: Dataset<u64> = plan!(|engine, all: Dataset<u64>, least: u64| all.filter(move |n| *n >= least).boxed());
    let sum: Action<u64> = tindra::plan!(|engine, large: Dataset<u64>| { large.sum() });
    assert_eq!((sum.wait()?, in_order(large)), (24, vec![7, 8, 9]));
    Ok(())
}

#[test]
fn a_plan_may_return_an_error() -> Outcome {
    let engine = builder().in_process_cluster(2, Plans::new().with(count_to)).build()?;
    assert_eq!(engine.plan(count_to, "4".into())?.wait()?, 4);
    let _: ParseIntError = engine.plan(count_to, "many".into()).unwrap_err();
    Ok(())
}

#[test]
fn a_plan_takes_limits_and_reaches_resources_on_threads_and_on_a_cluster() -> Outcome {
    let plans = with_shop(Plans::new().with(total));
    for builder in [builder().plans(plans.clone()), builder().in_process_cluster(2, plans)] {
        let engine = builder.build()?;
        let calls = engine.limit_named(String::from("shop")).calls().max_attempts(2);
        assert_eq!(engine.plan(total, (engine.limit(), calls)).wait()?, 60);
    }
    Ok(())
}

#[test]
fn an_engine_with_plans_refuses_one_that_is_not_among_them() -> Outcome {
    let engine = builder().plans(Plans::new()).build()?;
    assert!(engine.plan(count_to, "4".into())?.wait().is_err());
    Ok(())
}

#[test]
fn a_resource_is_made_until_that_succeeds_and_then_kept() -> Outcome {
    let tries = Arc::new(AtomicU64::new(0));
    let make = move || {
        let earlier = tries.fetch_add(1, Ordering::SeqCst);
        async move { if earlier == 0 { Err("shut".into()) } else { Ok(Shop { price: earlier }) } }
    };
    let engine = builder().plans(Plans::new().provide(String::from("shop"), make)).build()?;
    let shop = engine.resource::<Shop>("shop");
    let first: Result<&Shop, Error> = shop.wait();
    assert!(first.is_err());
    assert_eq!([shop.wait()?.price, shop.clone().wait()?.price], [1, 1]);
    assert!(engine.resource::<u64>("shop").wait().is_err() && engine.resource::<Shop>("mill").wait().is_err());
    Ok(())
}

#[test]
fn encoding_everything_shows_what_a_spill_would_lose() -> Outcome {
    #[derive(Clone, Serialize, Deserialize)]
    struct Visit(u64, #[serde(skip)] u64);

    let engine = builder().encode_everything(true).stack_size(4_usize << 20).build()?;
    let visits = numbers(&engine, 0..2).map(|n| Visit(n, 10)).cache();
    assert_eq!(in_order(visits.map(|Visit(kept, skipped)| kept + skipped)), [0, 1]);
    Ok(())
}

#[test]
fn each_engine_has_an_id_of_its_own() {
    let (one, other) = (engine(), engine());
    let id: EngineId = one.id();
    assert!(id == one.clone().id() && id != other.id());
    let text = id.to_string();
    assert!(text.len() == 16 && text.chars().all(|c| c.is_ascii_hexdigit()));
}

/// Building it would need a cluster.
#[cfg(feature = "ray")]
#[test]
fn rays_settings_are_the_builders() {
    let idle = std::time::Duration::from_secs(300);
    let _: tindra::EngineBuilder = builder().reserve_cpus(8_usize).max_workers(20_usize).release_idle_workers(idle);
}
