//! [`plan!`](crate::plan!), and what it expands to.

pub use inventory::submit;

pub use crate::plan::{Entry, Inline};

/// Builds a dataset or an action as a [plan](crate::Plans), in place and with nothing to register.
///
/// Write a closure whose parameters are variables of the same names: first the engine, and then, with
/// their types, those that the body uses. They are cloned, and are the plan's argument. A body that
/// uses any other variable, or a generic parameter, does not compile.
///
/// ```
/// use tindra::{Dataset, Engine, Plans, plan};
///
/// let engine = Engine::builder().in_process_cluster(2, Plans::new()).build()?;
/// let (mut numbers, least) = (plan!(|engine| engine.range(0..100, 4).boxed()), 10);
/// while plan!(|engine, numbers: Dataset<u64>, least: u64| numbers.filter(move |n| *n > least).count()).wait()? > 0 {
///     numbers = plan!(|engine, numbers: Dataset<u64>| numbers.map(|n| n / 2).cache());
/// }
/// assert_eq!(numbers.max().wait()?, Some(6));
/// # Ok::<(), tindra::Error>(())
/// ```
///
/// ```compile_fail,E0435
/// # let engine = tindra::Engine::new().unwrap();
/// let end = 100;
/// tindra::plan!(|engine| engine.range(0..end, 4).count()); // `end: u64` is missing
/// ```
#[macro_export]
macro_rules! plan {
    (|$engine:ident $(, $name:ident: $type:ty)* $(,)?| $($body:tt)+) => {{
        struct TindraPlan;
        // The body is written twice: here for the workers, and below so that its type is known.
        $crate::inline_plan::submit! {
            $crate::inline_plan::Inline(|| {
                $crate::inline_plan::Entry::new(
                    ::std::any::TypeId::of::<TindraPlan>(),
                    ::std::concat!("plan! at ", ::std::file!(), ":", ::std::line!()),
                    |#[allow(unused_variables, reason = "it names the engine")] $engine: &$crate::Engine,
                     ($($name,)*): ($($type,)*)| $($body)+,
                )
            })
        }
        $engine.inline_plan(
            ::std::any::TypeId::of::<TindraPlan>(),
            |#[allow(unused_variables, reason = "it names the engine")] $engine: &$crate::Engine,
             ($($name,)*): ($($type,)*)| $($body)+,
            ($(<$type as ::std::clone::Clone>::clone(&$name),)*),
        )
    }};
}
