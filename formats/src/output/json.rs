//! Writes records as JSON Lines, and refuses those that would read back as something else.

use memchr::{memchr2_iter, memmem};
use serde::Serialize;
use tindra_store::walk::{Name, Observer, Role, Token, Walked, walk};

use super::Encoder;

/// `serde_json` reads no deeper.
pub const DEEPEST: usize = 127;

pub struct JsonEncoder {
    null: memmem::Finder<'static>,
}

impl Default for JsonEncoder {
    fn default() -> Self {
        Self { null: memmem::Finder::new("null") }
    }
}

impl<T: Serialize> Encoder<T> for JsonEncoder {
    fn encode(&mut self, record: &T, _: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        serde_json::to_writer(&mut *out, record).map_err(|error| error.to_string())?;
        let line = &out[start..];
        // Whatever is lost becomes `null`.
        if self.null.find(line).is_some() {
            let mut search = LossSearch::default();
            walk(&mut search, record).map_err(|refusal| refusal.to_string())?;
            search.loss.map_or(Ok(()), Err)?;
        }
        if line.len() > 2 * DEEPEST && memchr2_iter(b'[', b'{', line).count() > DEEPEST {
            serde_json::from_slice::<serde_json::Value>(line).map_err(|_| {
                format!("it is nested more than {DEEPEST} deep, which cannot be read; flatten it")
            })?;
        }
        out.push(b'\n');
        Ok(())
    }
}

#[derive(Default)]
struct LossSearch {
    field: Option<Name>,
    is_in_some: bool,
    loss: Option<String>,
}

impl LossSearch {
    #[cold]
    fn found(&mut self, value: &str, remedy: &str) {
        let place = self.field.map(|field| format!(" in the field `{field}`")).unwrap_or_default();
        self.loss
            .get_or_insert_with(|| format!("JSON would turn {value}{place} into null; {remedy}"));
    }
}

impl Observer for LossSearch {
    #[inline]
    fn token(&mut self, token: Token<'_>) {
        const FOR_FLOAT: &str = "make it `None` or text, or write CSV";
        match token {
            Token::F32(number) if !number.is_finite() => self.found(&number.to_string(), FOR_FLOAT),
            Token::F64(number) if !number.is_finite() => self.found(&number.to_string(), FOR_FLOAT),
            Token::None | Token::Unit(_) if self.is_in_some => {
                self.found("a `Some` of no value", "make it `None`, or use an enum");
            }
            Token::Newtype(_) => return,
            _ => {}
        }
        self.is_in_some = matches!(token, Token::Some);
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        let outer = self.field;
        if let Role::Field(name) = role {
            self.field = Some(name);
        }
        walk(self, value)?;
        self.field = outer;
        Ok(())
    }
}
