//! What statistics ask of a value.

/// A value that means, statistics and quantiles can be taken of. They are worked out in `f64`, which rounds integers
/// beyond 2<sup>53</sup>.
///
/// Rust's own number types have it. Implement it for a type of your own; for another crate's, such as a decimal, `map`
/// to `f64` first.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// #[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
/// struct Cents(u64);
///
/// impl tindra::analytics::Number for Cents {
///     fn to_f64(self) -> f64 {
///         self.0 as f64
///     }
/// }
///
/// assert_eq!(engine.range(1..5, 2).map(Cents).mean().wait()?, Some(2.5));
/// # Ok::<(), tindra::Error>(())
/// ```
#[diagnostic::on_unimplemented(note = "`map` the values to one of Rust's own number types first")]
pub trait Number: crate::Data + Copy {
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Number for $number {
            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
