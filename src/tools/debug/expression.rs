//! Parses C's expressions, with gdb's `@`. Names may also be PTX registers, so `%` starts a name where one is due.

use std::{fmt, str::FromStr};

use super::{
    scalar::{Operator, ScalarValue},
    types::DataType,
};
use crate::{diagnostic::Diagnostic, isa::Type};

/// It bounds the depth of recursion.
const MAX_LENGTH: usize = 1000;

/// With their precedence. Longer spellings come first.
const OPERATORS: [(&str, u8, Infix); 19] = {
    use Infix::Arithmetic;
    use Operator::*;
    [
        ("||", 1, Infix::OrElse),
        ("&&", 2, Infix::AndAlso),
        ("==", 6, Arithmetic(Equal)),
        ("!=", 6, Arithmetic(NotEqual)),
        ("<=", 7, Arithmetic(LessOrEqual)),
        (">=", 7, Arithmetic(GreaterOrEqual)),
        ("<<", 8, Arithmetic(ShiftLeft)),
        (">>", 8, Arithmetic(ShiftRight)),
        ("|", 3, Arithmetic(Or)),
        ("^", 4, Arithmetic(Xor)),
        ("&", 5, Arithmetic(And)),
        ("<", 7, Arithmetic(Less)),
        (">", 7, Arithmetic(Greater)),
        ("@", 9, Infix::Repeat),
        ("+", 10, Arithmetic(Add)),
        ("-", 10, Arithmetic(Subtract)),
        ("*", 11, Arithmetic(Multiply)),
        ("/", 11, Arithmetic(Divide)),
        ("%", 11, Arithmetic(Remainder)),
    ]
};

/// The types that a cast can name. Longer spellings come first.
const C_TYPES: [(&str, Type); 16] = [
    ("unsigned long long", Type::U64),
    ("unsigned long", Type::U64),
    ("unsigned short", Type::U16),
    ("unsigned char", Type::U8),
    ("unsigned int", Type::U32),
    ("unsigned", Type::U32),
    ("long long", Type::S64),
    ("long", Type::S64),
    ("size_t", Type::U64),
    ("int", Type::S32),
    ("short", Type::S16),
    ("char", Type::S8),
    ("float", Type::F32),
    ("double", Type::F64),
    ("__half", Type::F16),
    ("__nv_bfloat16", Type::Bf16),
];

#[derive(Clone, Copy)]
pub enum Infix {
    Arithmetic(Operator),
    AndAlso,
    OrElse,
    /// `a[2]@4` is the four elements from `a[2]` on.
    Repeat,
}

pub enum Node {
    Literal(ScalarValue),
    Name(String),
    Member(Box<Node>, String),
    Index(Box<Node>, Box<Node>),
    Negate(Box<Node>),
    Dereference(Box<Node>),
    AddressOf(Box<Node>),
    Cast(DataType, Box<Node>),
    Binary(Infix, Box<Node>, Box<Node>),
}

/// It displays as it was typed.
pub struct CExpression {
    text: String,
    pub root: Node,
}

impl FromStr for CExpression {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let text = text.trim();
        if text.len() > MAX_LENGTH {
            return Err(Diagnostic::error(format!("an expression has at most {MAX_LENGTH} characters")));
        }
        let mut parser = Parser { rest: text };
        let problem = match parser.binary(0) {
            Ok(root) if parser.rest.is_empty() => return Ok(Self { text: text.to_owned(), root }),
            Ok(_) if parser.rest.starts_with('=') => "`=` is not a comparison: write `==`, or assign with `set`".into(),
            Ok(_) => parser.expected("an operator"),
            Err(problem) => problem,
        };
        Err(Diagnostic::error(format!("cannot read `{text}`: {problem}")))
    }
}

impl fmt::Display for CExpression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

struct Parser<'a> {
    /// It never starts with a space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest.starts_with(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at its end"),
            rest => format!("expected {what} at `{rest}`"),
        }
    }

    /// An expression and the bracket that closes it.
    fn closed_by(&mut self, bracket: &str) -> Result<Node, String> {
        let inner = self.binary(0)?;
        if self.eat(bracket) { Ok(inner) } else { Err(self.expected(&format!("`{bracket}`"))) }
    }

    /// Takes the operators that bind more tightly than `weakest`.
    fn binary(&mut self, weakest: u8) -> Result<Node, String> {
        let mut left = self.unary()?;
        while let Some(&(spelling, precedence, infix)) = OPERATORS.iter().find(|it| self.rest.starts_with(it.0))
            && precedence > weakest
        {
            self.eat(spelling);
            left = Node::Binary(infix, Box::new(left), Box::new(self.binary(precedence)?));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Node, String> {
        let with_constant = |operator, constant, operand| {
            Node::Binary(Infix::Arithmetic(operator), operand, Box::new(Node::Literal(ScalarValue::int(constant))))
        };
        if let Some(ty) = self.cast() {
            return Ok(Node::Cast(ty, Box::new(self.unary()?)));
        }
        if !self.rest.starts_with(['-', '*', '&', '!', '~']) {
            return self.postfix();
        }
        let operator = self.advance(1);
        let operand = Box::new(self.unary()?);
        Ok(match operator {
            "-" => Node::Negate(operand),
            "*" => Node::Dereference(operand),
            "&" => Node::AddressOf(operand),
            "!" => with_constant(Operator::Equal, 0, operand),
            _ => with_constant(Operator::Xor, -1, operand),
        })
    }

    /// Takes `(float)` or `(float *)`, if that comes next.
    fn cast(&mut self) -> Option<DataType> {
        let mut ahead = Parser { rest: self.rest.strip_prefix('(')?.trim_start() };
        let &(name, ty) = C_TYPES.iter().find(|(name, _)| ahead.rest.starts_with(name))?;
        ahead.eat(name);
        let mut ty = DataType::Scalar(ty);
        while ahead.eat("*") {
            ty = DataType::pointer_to(ty);
        }
        self.rest = ahead.rest.strip_prefix(')')?.trim_start();
        Some(ty)
    }

    fn postfix(&mut self) -> Result<Node, String> {
        let mut node = self.primary()?;
        loop {
            node = if self.eat("[") {
                Node::Index(Box::new(node), Box::new(self.closed_by("]")?))
            } else if self.eat(".") {
                Node::Member(Box::new(node), self.name()?)
            } else if self.eat("->") {
                Node::Member(Box::new(Node::Dereference(Box::new(node))), self.name()?)
            } else {
                return Ok(node);
            };
        }
    }

    fn primary(&mut self) -> Result<Node, String> {
        if self.eat("(") {
            return self.closed_by(")");
        }
        if !self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return self.name().map(Node::Name);
        }
        let is_decimal = !self.rest.starts_with("0x");
        let length = self.length_while(|before, next| {
            let is_sign_of_exponent = is_decimal && before.ends_with(['e', 'E']) && "+-".contains(next);
            next.is_ascii_alphanumeric() || next == '.' || is_sign_of_exponent
        });
        let text = self.advance(length);
        ScalarValue::parse(text).map(Node::Literal).ok_or_else(|| format!("`{text}` is not a number"))
    }

    /// Such as `acc`, `ns::table`, `%r1` or `callee::%r1`.
    fn name(&mut self) -> Result<String, String> {
        let length = self.length_while(|before, next| {
            next.is_alphanumeric()
                || "_$:".contains(next)
                || next == '%' && (before.is_empty() || before.ends_with(':'))
        });
        if length == 0 { Err(self.expected("a name or a number")) } else { Ok(self.advance(length).to_owned()) }
    }

    fn length_while(&self, continues: impl Fn(&str, char) -> bool) -> usize {
        let end = self.rest.char_indices().find(|&(index, next)| !continues(&self.rest[..index], next));
        end.map_or(self.rest.len(), |(index, _)| index)
    }
}
