//! Conversions between types. Text converts where its use calls for it, and blank text to null.

mod kernels;

use jiff::Timestamp;
use jiff::civil::Date;
pub(super) use kernels::parse;

use mrrun_core::value::time::Reading;
use mrrun_core::value::{Decimal, NumberMarks, Type};

use crate::{BindError, BindResult, Binder, KernelFn, NodeId, Signature};

impl Binder {
    pub fn convert(&mut self, node: NodeId, to: &Type) -> BindResult {
        let label = self.program[node].label.clone();
        let converted = self.labelled(&label, |binder| binder.conversion(node, to))?;
        self.inherit_stored(node, converted);
        if converted != node && self.is_constant(node) {
            // A literal that does not convert would make every record bad, so it is a mistake.
            self.fold_constant(converted)?;
        }
        Ok(converted)
    }

    /// Any list; a JSON field is taken as one.
    pub fn convert_to_list(&mut self, node: NodeId) -> BindResult {
        match self.kind(node) {
            Type::List(_) => Ok(node),
            _ => self.convert(node, &Type::list_of(Type::Text)),
        }
    }

    /// A float stays one; anything else becomes an exact number.
    pub fn convert_to_numeric(&mut self, node: NodeId) -> BindResult {
        match self.kind(node) {
            Type::Float => Ok(node),
            _ => self.convert(node, &Type::Number),
        }
    }

    /// A JSON field or an untyped null as text, and anything else as it is.
    pub fn with_concrete_type(&mut self, node: NodeId) -> BindResult {
        match self.kind(node) {
            Type::TextOrList | Type::Null => self.convert(node, &Type::Text),
            _ => Ok(node),
        }
    }

    /// Text has the number marks of the field that it was cut from.
    pub fn marks_of(&self, mut node: NodeId) -> NumberMarks {
        loop {
            if let Some(marks) = self.marks.get(&node) {
                return marks.clone();
            }
            match self.text_source(node) {
                Some(source) => node = source,
                None => return NumberMarks::default(),
            }
        }
    }

    /// The node's first argument that holds text from the record.
    fn text_source(&self, node: NodeId) -> Option<NodeId> {
        self.program[node].args.iter().copied().find(|&arg| {
            let holds_text = matches!(
                self.kind(arg),
                Type::Text | Type::TextOrList | Type::List(_)
            );
            holds_text && !self.is_constant(arg)
        })
    }

    /// The table of conversions.
    fn conversion(&mut self, node: NodeId, to: &Type) -> BindResult {
        let from = self.signature(node).clone();
        let zone = self.zone.clone();
        let marks = self.marks_of(node);
        let result = Signature::of(to.clone());
        Ok(match (&from.kind, to) {
            _ if from.kind == *to => node,
            (Type::Null, _) => self.null(to.clone()),
            (Type::TextOrList, Type::List(item)) if **item == Type::Text => {
                let result = Signature {
                    kind: to.clone(),
                    ..from.or_null()
                };
                let list = self.cast(node, result, kernels::json_field_to_list);
                self.set_item_finder(list, kernels::items_of_json_field)
            }
            (Type::TextOrList, Type::List(_)) => {
                let texts = self.conversion(node, &Type::list_of(Type::Text))?;
                self.conversion(texts, to)?
            }
            (Type::TextOrList, Type::Text) => {
                let result = Signature {
                    kind: Type::Text,
                    ..from
                };
                self.cast(node, result, kernels::json_field_to_text)
            }
            (Type::TextOrList, _) => {
                let text = self.conversion(node, &Type::Text)?;
                self.conversion(text, to)?
            }
            (Type::List(text), Type::List(item)) if **text == Type::Text => {
                let item = (**item).clone();
                self.cast(node, result.or_null(), move |call| {
                    call.map_first(|texts| kernels::parse_items(texts, &item, &zone, call.arena))
                })
            }
            (_, Type::Text) => match self.ip_number_as_text(node) {
                Some(digits) => digits,
                None => self.cast(node, result, move |call| kernels::to_text(call, &zone)),
            },
            (Type::Text, Type::Number | Type::Float) if marks == NumberMarks::MIXED => {
                let label = &self.program[node].label;
                let problem =
                    format!("`{label}` may come from inputs that spell numbers differently");
                let help = "read it with number(..) in the `let` of each input that has it";
                return Err(format!("{problem}\n{help}").into());
            }
            (Type::Text, Type::Number) => {
                let is_plain = marks.thousands.is_empty();
                let number = self.cast(node, result.or_null(), move |call| {
                    kernels::parse_numbers(call, &marks)
                });
                if is_plain {
                    self.parsed_texts.insert(number, node);
                }
                number
            }
            (Type::Text, Type::Float) => self.cast(node, result.or_null(), move |call| {
                kernels::parse_floats(call, &marks)
            }),
            (Type::Text, Type::Bool) => self.cast(node, result.or_null(), |call| {
                parse(call, kernels::parse_bool)
            }),
            (Type::Text, Type::Time) => self.cast(node, result.or_null(), move |call| {
                kernels::parse_times(call, &zone)
            }),
            (Type::Text, Type::Date) => self.cast(node, result.or_null(), move |call| {
                kernels::parse_dates(call, &zone)
            }),
            (Type::Number, Type::Float) => self.cast(node, result, |call| {
                call.map_first(|number: Decimal| Ok(number.to_float()))
            }),
            (Type::Float, Type::Number) => self.cast(node, result, kernels::float_to_number),
            (Type::Bool, Type::Number) => self.cast(node, result, kernels::bool_to_number),
            (Type::Date, Type::Time) => self.cast(node, result, move |call| {
                call.map_first(|date: Date| {
                    Ok(Reading {
                        clock: date.into(),
                        offset: None,
                    }
                    .instant(&zone)?)
                })
            }),
            (Type::Time, Type::Date) => self.cast(node, result, move |call| {
                call.map_first(|instant: Timestamp| Ok(zone.to_datetime(instant).date()))
            }),
            _ => return Err(self.no_conversion(node, to)),
        })
    }

    fn cast(&mut self, node: NodeId, result: Signature, kernel: impl KernelFn) -> NodeId {
        self.apply("cast", &[node], result, kernel)
    }

    fn no_conversion(&self, node: NodeId, to: &Type) -> BindError {
        let from = self.kind(node);
        let help = match (from, to) {
            (Type::Text, Type::List(_)) => "\nsplit(..) makes a list of text",
            (Type::Number, Type::Time | Type::Date) => {
                "\nwrite a date as '2016-01-02'; from_unix(..) reads seconds"
            }
            (Type::Time, Type::Number) => {
                "\nadd_days(..) and add_months(..) go by the calendar; \
                 add_seconds(..) and seconds_between(..) by elapsed time"
            }
            (Type::Date, Type::Number) => {
                "\na date takes + or - days, or - another date; see also year(..) and add_months(..)"
            }
            _ => "",
        };
        let label = &self.program[node].label;
        format!("`{label}` is {from}, where {to} is needed{help}").into()
    }
}
