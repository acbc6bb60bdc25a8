//! `in` with a list of constants, which is one probe of a set however long the list.

use mrrun_core::value::{Decimal, Type, Value, Values};

use crate::{BindResult, Binder, Constant, NodeId, Signature};

/// Up to this many numbers are compared faster one by one.
const FEW_NUMBERS: usize = 2;

impl Binder {
    pub(crate) fn in_text_set(&mut self, subject: NodeId, items: &[&str]) -> BindResult {
        let subject = self.convert(subject, &Type::Text)?;
        let set: foldhash::HashSet<Vec<u8>> =
            items.iter().map(|item| item.as_bytes().to_vec()).collect();
        let variant = format!("{items:?}");
        Ok(self.apply(
            &variant,
            &[subject],
            Signature::of(Type::Bool),
            move |call| {
                let texts = call.texts(0);
                call.test(|row| set.contains(texts[row]))
            },
        ))
    }

    /// `None` unless the items are many exact numbers, and `subject` would be compared as one.
    pub(crate) fn in_number_set(
        &mut self,
        subject: NodeId,
        items: &[NodeId],
    ) -> Option<BindResult> {
        let is_exact = matches!(
            self.kind(subject),
            Type::Text | Type::TextOrList | Type::Number
        );
        if !is_exact || items.len() <= FEW_NUMBERS {
            return None;
        }
        let number_of = |&item: &NodeId| match self.constant_of(item)? {
            Constant::Other(Value::Number(number)) => Some(number.normalized()),
            _ => None,
        };
        let numbers: Vec<Decimal> = items.iter().map(number_of).collect::<Option<_>>()?;
        Some(self.in_numbers(subject, &numbers))
    }

    /// `numbers` are normalized.
    fn in_numbers(&mut self, subject: NodeId, numbers: &[Decimal]) -> BindResult {
        let subject = self.convert(subject, &Type::Number)?;
        let parts = |number: Decimal| (number.units, number.scale);
        let set: foldhash::HashSet<_> = numbers.iter().copied().map(parts).collect();
        let variant = format!("{numbers:?}");
        let result = Signature::of(Type::Bool);
        Ok(self.apply(&variant, &[subject], result, move |call| {
            if let Values::Fixed(units, 0) = call.args[0].values {
                return call.test(|row| set.contains(&(units[row].into(), 0)));
            }
            let subjects = call.arg::<Decimal>(0);
            call.test(|row| set.contains(&parts(subjects[row].normalized())))
        }))
    }
}
