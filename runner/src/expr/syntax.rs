//! The grammar of expressions. A word is a keyword only where the grammar has a place for one.

use std::fmt;

use super::lexer::{CONVERSIONS, Token, tokens};
use crate::job::Span;
use crate::value::{Decimal, NumberMarks};

pub const MAX_DEPTH: usize = 200;

#[derive(Debug)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
}

#[derive(Debug)]
pub struct Ast {
    pub form: Form,
    pub operands: Vec<Ast>,
    pub span: Span,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Text(String),
    Number(Decimal),
    Bool(bool),
    Null,
    Parameter(String),
    Name(FieldPath),
    Call(String),
    Index,
    Negate,
    Not,
    /// An arithmetic or comparison symbol.
    Binary(&'static str),
    Concat,
    And,
    Or,
    In,
    Between,
    Like,
    IsNull,
    /// The operands are the subject, if any, then pairs of test and result, then the `else` result.
    Case {
        has_subject: bool,
    },
}

/// `user.country`, or `items[1].sku`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(i64),
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) => write!(formatter, "{}{key}", if position == 0 { "" } else { "." }),
            Step::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}

/// An expression with what may follow it.
#[derive(Debug)]
pub struct Clause {
    pub ast: Ast,
    pub alias: Option<String>,
    pub descending: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Suffix {
    None,
    Alias,
    Direction,
}

pub fn parse(source: &str, suffix: Suffix) -> Result<Clause, SyntaxError> {
    let mut parser = Parser { tokens: tokens(source)?, at: 0, nesting: 0 };
    let ast = parser.expression()?;
    let alias = if suffix == Suffix::Alias && parser.take("as") { Some(parser.name()?) } else { None };
    let descending = suffix == Suffix::Direction && !parser.take("asc") && parser.take("desc");
    match parser.peek() {
        Token::End => Ok(Clause { ast, alias, descending }),
        _ => Err(parser.unexpected("an operator or the end of the expression")),
    }
}

type Parsed = Result<Ast, SyntaxError>;

struct Parser<'s> {
    tokens: Vec<(Token<'s>, Span)>,
    at: usize,
    nesting: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        &self.tokens[self.at].0
    }

    fn start(&self) -> usize {
        self.tokens[self.at].1.start
    }

    fn is_at(&self, ahead: usize, spelling: &str) -> bool {
        match self.tokens.get(self.at + ahead) {
            Some((Token::Word(word), _)) => word.eq_ignore_ascii_case(spelling),
            Some((Token::Symbol(symbol), _)) => *symbol == spelling,
            _ => false,
        }
    }

    fn take(&mut self, spelling: &str) -> bool {
        let found = self.is_at(0, spelling);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, spelling: &str) -> Result<(), SyntaxError> {
        if self.take(spelling) { Ok(()) } else { Err(self.unexpected(&format!("`{spelling}`"))) }
    }

    fn error(&self, message: &str) -> SyntaxError {
        SyntaxError { span: self.tokens[self.at].1.clone(), message: message.into() }
    }

    /// Where the token is from another SQL, or is out of its place, tells what to write.
    fn unexpected(&self, wanted: &str) -> SyntaxError {
        let advice = [
            (&[","][..], "write several expressions as a list: [\"a\", \"b\"]"),
            (&["<", "<=", ">", ">="], "join comparisons with `and`, or write x between a and b"),
            (&["as"], "`as name` goes at the very end, and only where a column or a name is made"),
            (&["asc", "desc"], "only `order_by` takes a direction"),
            (&["nulls"], "null sorts first; to put it last, order by [\"x is null\", \"x\"]"),
            (&["ilike"], "write lower(x) like 'pattern'"),
            (&["rlike", "regexp"], "write matches(x, 'pattern')"),
            (&["filter"], "aggregates pass over null, so write sum(case when condition then x end)"),
        ];
        let advice = advice.iter().find(|(words, _)| words.iter().any(|word| self.is_at(0, word)));
        self.error(&format!("expected {wanted}{}", advice.map_or(String::new(), |(_, advice)| format!("\n{advice}"))))
    }

    fn too_deep(&self) -> SyntaxError {
        self.error(&format!("the expression is more than {MAX_DEPTH} levels deep"))
    }

    /// Closes a node that began at `start` and ends with the token just taken.
    fn node(&self, start: usize, form: Form, operands: Vec<Ast>) -> Parsed {
        let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
        let span = start..self.tokens[self.at - 1].1.end;
        if depth > MAX_DEPTH { Err(self.too_deep()) } else { Ok(Ast { form, operands, span, depth }) }
    }

    fn nested(&mut self, rule: fn(&mut Self) -> Parsed) -> Parsed {
        self.nesting += 1;
        let parsed = if self.nesting > MAX_DEPTH { Err(self.too_deep()) } else { rule(self) };
        self.nesting -= 1;
        parsed
    }

    fn expression(&mut self) -> Parsed {
        self.nested(|parser| parser.chain("or", Form::Or, |parser| parser.chain("and", Form::And, Self::negation)))
    }

    fn chain(&mut self, operator: &str, form: Form, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let start = self.start();
        let mut operands = vec![operand(self)?];
        while self.take(operator) {
            operands.push(operand(self)?);
        }
        if operands.len() == 1 { Ok(operands.remove(0)) } else { self.node(start, form, operands) }
    }

    fn negation(&mut self) -> Parsed {
        let start = self.start();
        if !self.take("not") {
            return self.comparison();
        }
        let operand = self.nested(Self::negation)?;
        self.node(start, Form::Not, vec![operand])
    }

    fn comparison(&mut self) -> Parsed {
        let start = self.start();
        let mut operands = vec![self.concatenation()?];
        let mut negated = ["in", "between", "like"].iter().any(|word| self.is_at(1, word)) && self.take("not");
        let form = if let Some(symbol) = self.symbol(&["=", "==", "<>", "!=", "<", "<=", ">", ">="]) {
            operands.push(self.concatenation()?);
            Form::Binary(symbol)
        } else if self.take("is") {
            negated = self.take("not");
            self.expect("null")?;
            Form::IsNull
        } else if self.take("in") {
            self.expect("(")?;
            operands.extend(self.arguments()?);
            Form::In
        } else if self.take("between") {
            operands.push(self.concatenation()?);
            self.expect("and")?;
            operands.push(self.concatenation()?);
            Form::Between
        } else if self.take("like") {
            operands.push(self.concatenation()?);
            Form::Like
        } else {
            return Ok(operands.remove(0));
        };
        let test = self.node(start, form, operands)?;
        if negated { self.node(start, Form::Not, vec![test]) } else { Ok(test) }
    }

    fn symbol(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|symbol| self.take(symbol))
    }

    fn concatenation(&mut self) -> Parsed {
        self.chain("||", Form::Concat, |parser| {
            parser.left_to_right(&["+", "-"], |parser| parser.left_to_right(&["*", "/", "%"], Self::signed))
        })
    }

    fn left_to_right(&mut self, symbols: &[&'static str], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let start = self.start();
        let mut left = operand(self)?;
        while let Some(symbol) = self.symbol(symbols) {
            let right = operand(self)?;
            left = self.node(start, Form::Binary(symbol), vec![left, right])?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Parsed {
        let start = self.start();
        self.take("+");
        if !self.take("-") {
            return self.indexed();
        }
        let operand = self.nested(Self::signed)?;
        match operand.form {
            Form::Number(number) => self.node(start, Form::Number(number.negated()), Vec::new()),
            _ => self.node(start, Form::Negate, vec![operand]),
        }
    }

    fn indexed(&mut self) -> Parsed {
        let start = self.start();
        let mut base = self.primary()?;
        loop {
            let step = if matches!(base.form, Form::Name(_)) && self.take(".") {
                Step::Key(self.name()?)
            } else if self.take("[") {
                let index = self.expression()?;
                self.expect("]")?;
                match (&base.form, &index.form) {
                    (Form::Name(_), Form::Number(n)) if n.to_whole().is_some() => Step::Index(n.floor().units as i64),
                    _ => {
                        base = self.node(start, Form::Index, vec![base, index])?;
                        continue;
                    }
                }
            } else {
                return Ok(base);
            };
            if let Form::Name(mut path) = base.form {
                path.0.push(step);
                if path.0.len() > MAX_DEPTH {
                    return Err(self.too_deep());
                }
                base = self.node(start, Form::Name(path), Vec::new())?;
            }
        }
    }

    fn name(&mut self) -> Result<String, SyntaxError> {
        let name = match self.peek() {
            Token::Word(word) => word.to_string(),
            Token::QuotedName(name) => name.clone(),
            _ => return Err(self.error("expected a name\nwrite an odd one as \"name\"")),
        };
        self.at += 1;
        Ok(name)
    }

    /// Expressions up to and with the closing parenthesis.
    fn arguments(&mut self) -> Result<Vec<Ast>, SyntaxError> {
        let mut arguments = vec![self.expression()?];
        while self.take(",") {
            arguments.push(self.expression()?);
        }
        self.expect(")")?;
        Ok(arguments)
    }

    fn primary(&mut self) -> Parsed {
        let start = self.start();
        let form = match self.peek().clone() {
            Token::Symbol("(") => {
                self.at += 1;
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            Token::Word(_) if self.starts_case() => return self.case(),
            Token::Word(name) if self.is_at(1, "(") => return self.call(name.to_lowercase()),
            Token::Word(name) if self.starts_typed_literal() => {
                self.at += 1;
                let text = self.primary()?;
                return self.node(start, Form::Call(name.to_lowercase()), vec![text]);
            }
            Token::Word(_) if self.is_at(0, "null") => Form::Null,
            Token::Word(_) if self.is_at(0, "true") || self.is_at(0, "false") => Form::Bool(self.is_at(0, "true")),
            Token::Word(name) => Form::Name(FieldPath(vec![Step::Key(name.into())])),
            Token::QuotedName(name) => Form::Name(FieldPath(vec![Step::Key(name)])),
            Token::Text(text) => Form::Text(text),
            Token::Parameter(name) => Form::Parameter(name.into()),
            Token::Number(text) => match NumberMarks::default().parse(text.as_bytes()) {
                Ok(number) => Form::Number(number),
                Err(_) => return Err(self.error(&format!("`{text}` is not a number of at most 38 digits\na name that starts with a digit needs quotes: \"{text}\""))),
            },
            Token::Symbol(_) | Token::End => return Err(self.error("expected a value here")),
        };
        self.at += 1;
        self.node(start, form, Vec::new())
    }

    fn call(&mut self, mut name: String) -> Parsed {
        if name == "cast" || name == "try_cast" {
            return Err(self.error(&format!("there is no `{name}`\n{CONVERSIONS}")));
        }
        let start = self.start();
        self.at += 2;
        if name == "count" && self.is_at(1, ")") {
            self.take("*");
        }
        if self.is_at(0, "distinct") && matches!(self.tokens[self.at + 1].0, Token::Word(_) | Token::QuotedName(_)) {
            if name != "count" && name != "collect" {
                return Err(self.error("only count and collect take `distinct`"));
            }
            self.at += 1;
            name += "_distinct";
        }
        let arguments = if self.take(")") { Vec::new() } else { self.arguments()? };
        self.node(start, Form::Call(name), arguments)
    }

    /// As in `date '2016-01-02'`.
    fn starts_typed_literal(&self) -> bool {
        (self.is_at(0, "date") || self.is_at(0, "timestamp")) && matches!(self.tokens[self.at + 1].0, Token::Text(_))
    }

    /// Tells the keyword from a field named `case`.
    fn starts_case(&self) -> bool {
        let continues_a_field =
            ["as", "asc", "desc", "and", "or", "not", "in", "is", "like", "between", "then", "else"];
        let opens_operand = matches!(self.tokens[self.at + 1].0, Token::Symbol("(")) || {
            !matches!(self.tokens[self.at + 1].0, Token::Symbol(_) | Token::End)
                && !continues_a_field.iter().any(|word| self.is_at(1, word))
        };
        self.is_at(0, "case") && opens_operand
    }

    fn case(&mut self) -> Parsed {
        let start = self.start();
        self.at += 1;
        let has_subject = !self.is_at(0, "when");
        let mut operands = if has_subject { vec![self.expression()?] } else { Vec::new() };
        self.expect("when")?;
        loop {
            operands.push(self.expression()?);
            self.expect("then")?;
            operands.push(self.expression()?);
            if !self.take("when") {
                break;
            }
        }
        operands.push(if self.take("else") { self.expression()? } else { self.node(start, Form::Null, Vec::new())? });
        self.expect("end")?;
        self.node(start, Form::Case { has_subject }, operands)
    }
}
