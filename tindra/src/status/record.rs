//! Declares read-only public structs: private fields, each with a documented getter.

use std::sync::Arc;

/// How a stored field is handed out by its getter.
pub(super) trait Lend<'a, To> {
    fn lend(&'a self) -> To;
}

impl<T: Copy> Lend<'_, T> for T {
    fn lend(&self) -> T {
        *self
    }
}

impl<'a, T> Lend<'a, &'a T> for T {
    fn lend(&'a self) -> &'a T {
        self
    }
}

impl<'a, T: ?Sized> Lend<'a, &'a T> for Arc<T> {
    fn lend(&'a self) -> &'a T {
        self
    }
}

impl<'a, T> Lend<'a, &'a [T]> for Vec<T> {
    fn lend(&'a self) -> &'a [T] {
        self
    }
}

impl<'a, T> Lend<'a, Option<&'a T>> for Option<T> {
    fn lend(&'a self) -> Option<&'a T> {
        self.as_ref()
    }
}

impl<'a> Lend<'a, Option<&'a str>> for Option<Arc<str>> {
    fn lend(&'a self) -> Option<&'a str> {
        self.as_deref()
    }
}

/// `field: Stored` is returned by copy, and `field: Stored => Lent` by reference.
macro_rules! records {
    (@returns $stored:ty) => { $stored };
    (@returns $stored:ty, $lent:ty) => { $lent };
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $field:ident: $stored:ty $(=> $lent:ty)?,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug)]
        pub struct $name {
            $(pub(crate) $field: $stored,)*
        }

        impl $name {$(
            $(#[$doc])*
            pub fn $field(&self) -> records!(@returns $stored $(, $lent)?) {
                $crate::status::record::Lend::lend(&self.$field)
            }
        )*}
    )*};
}

pub(super) use records;
