//! What a module declares outside its functions: its dialect, its variables with their addresses, and its functions.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Outcome,
    scope::{Home, Scope, Symbol, names},
    source::Source,
    table::Dialect,
    variable::{Shape, is_opaque, points_to_constants},
};
use crate::{
    asm::ptx::syntax::{
        ast,
        ast::{Block, Declaration, Declarator, Expression, Item, Reference, Statement, Word},
    },
    diagnostic::{Diagnostic, MAX_ERRORS, Span},
    isa::{
        Location, Type, Variable,
        address::{FUNCTIONS, GLOBAL_VARIABLES, Space},
    },
};

const MAX_GLOBAL_BYTES: u64 = 1 << 31;
const MAX_CONST_BYTES: u64 = 64 << 10;
/// Unused addresses between global variables, so that an overrun is caught.
const GLOBAL_GAP: u64 = 256;

pub struct Module<'a> {
    pub source: &'a Source<'a>,
    pub dialect: Dialect,
    /// Whether `.target` says `debug`.
    pub debug: bool,
    pub keeps_loops_rolled: bool,
    /// What `.address_size` says.
    pub address_size: Option<u32>,
    /// Whether some global or generic address has 32 bits.
    pub has_short_addresses: bool,
    /// Whether `.target` says `map_f64_to_f32`.
    pub demotes_doubles: bool,
    /// Whether a kernel takes a `.ptr.const`. That points into a buffer, so all pointers to constants are then generic.
    pub has_generic_constants: bool,
    pub files: BTreeMap<u32, String>,
    pub call_sites: FxHashMap<Span, Vec<Location>>,
    pub scope: Scope<'a>,
    /// The module-scope registers that a `.func` uses, each with the static through which it crosses calls.
    pub shared_registers: BTreeMap<&'a str, usize>,
    pub functions: Vec<Function<'a>>,
    pub statics: Vec<Static>,
    /// The functions whose address is taken.
    pub pointed_to: BTreeSet<usize>,
    /// The declarations of the `.param` variables whose address is taken.
    pub addressed_parameters: FxHashSet<Span>,
    /// How many instructions the kernels that are finished have.
    pub instructions: usize,
    pub errors: Vec<Diagnostic>,
    /// A function's body is lowered many times, but its variables exist once.
    static_by_declaration: FxHashMap<(Span, String), usize>,
    global_end: u64,
    const_end: u64,
}

pub struct Function<'a> {
    /// Its definition, or else its first declaration.
    pub syntax: &'a ast::Function<'a>,
    pub uses: Uses,
    pub is_recursive: bool,
}

/// What checking a function found out.
#[derive(Default)]
pub struct Uses {
    pub callees: BTreeSet<usize>,
    pub statics: BTreeSet<usize>,
    pub calls_indirectly: bool,
    /// Whether it has an `alloca`.
    pub allocates: bool,
    pub unsupported: Vec<Diagnostic>,
    pub instructions: usize,
}

/// A variable that outlives calls. Each kernel gives the shared and local ones addresses of its own.
pub struct Static {
    pub variable: Variable,
    pub shape: Shape,
    pub is_external: bool,
}

pub fn function_address(function: usize) -> u64 {
    FUNCTIONS + 16 * function as u64
}

/// `.version`, `.target` and `.address_size` come first, once and in this order.
fn check_heading(source: &Source, items: &[Item]) -> Outcome {
    let rest = match items {
        [Item::Version(_), Item::Target(words), rest @ ..] if words[0].text.contains(char::is_numeric) => rest,
        [Item::Version(version), ..] => {
            let error = source.error(version.span, "`.version` must be followed by `.target` and an architecture");
            return Err(error.help("add a line such as `.target sm_80`"));
        }
        _ => items,
    };
    let rest = rest.iter().skip_while(|item| matches!(item, Item::Target(_)));
    let misplaced = rest.enumerate().find_map(|(position, item)| match item {
        Item::Version(word) => Some(word.span),
        Item::Target(words) => Some(words[0].span),
        Item::AddressSize(bits) if position > 0 => Some(bits.span),
        _ => None,
    });
    let message = "`.version`, `.target` and `.address_size` stand once, at the top and in this order";
    misplaced.map_or(Ok(()), |span| Err(source.error(span, message)))
}

impl<'a> Module<'a> {
    pub fn declare(source: &'a Source<'a>, items: &'a [Item<'a>]) -> Self {
        let mut module = Self {
            source,
            dialect: Dialect::default(),
            debug: false,
            keeps_loops_rolled: false,
            address_size: None,
            has_short_addresses: false,
            demotes_doubles: false,
            has_generic_constants: false,
            files: BTreeMap::new(),
            call_sites: FxHashMap::default(),
            scope: Scope::default(),
            shared_registers: BTreeMap::new(),
            functions: Vec::new(),
            statics: Vec::new(),
            pointed_to: BTreeSet::new(),
            addressed_parameters: FxHashSet::default(),
            instructions: 0,
            errors: Vec::new(),
            static_by_declaration: FxHashMap::default(),
            global_end: GLOBAL_VARIABLES,
            const_end: 0,
        };
        let errors: Vec<_> = items.iter().filter_map(|item| module.declare_item(item).err()).collect();
        module.errors.extend(errors);
        // Aliases and initialisers come last, since what they name may be defined long after it is declared.
        let errors: Vec<_> =
            items.iter().filter_map(|item| module.complete_item(item).err()).take(MAX_ERRORS).collect();
        module.errors.extend(errors);
        module.errors.extend(check_heading(source, items).err());
        module
    }

    fn declare_item(&mut self, item: &'a Item<'a>) -> Outcome {
        match item {
            Item::Version(word) => {
                let numbers = word.text.split_once('.').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
                self.dialect.version =
                    numbers.ok_or_else(|| self.source.error(word.span, "a version looks like `8.0`"))?;
            }
            Item::Target(words) => words.iter().try_for_each(|&word| self.set_target(word))?,
            Item::AddressSize(bits) if [32, 64].contains(&bits.value) => self.address_size = Some(bits.value as u32),
            Item::AddressSize(bits) => return Err(self.source.error(bits.span, "addresses have 32 or 64 bits")),
            Item::File(number, name) => self.name_file(number.value, name.text),
            Item::Pragma(words) => self.keeps_loops_rolled |= words.iter().any(|word| word.text == "nounroll"),
            Item::Declaration(declaration) => {
                declaration.variables.iter().try_for_each(|variable| self.declare_variable(declaration, variable))?;
            }
            Item::Function(function) => {
                self.declare_function(function)?;
                function.body.iter().try_for_each(|body| self.declare_prototypes(body))?;
            }
            Item::Alias { .. } => {}
        }
        Ok(())
    }

    fn complete_item(&mut self, item: &'a Item<'a>) -> Outcome {
        match item {
            Item::Declaration(declaration) => declaration.variables.iter().try_for_each(|it| self.initialise(it, &[])),
            Item::Alias { name, function } => match [name, function].map(|word| self.scope.get(word.text)) {
                [Some(Symbol::Function(alias)), Some(target @ Symbol::Function(_))]
                    if self.functions[alias].syntax.body.is_none() =>
                {
                    self.scope.redefine(name.text, target);
                    Ok(())
                }
                _ => Err(self.source.error(name.span, "`.alias` takes a function without a body, then another")),
            },
            _ => Ok(()),
        }
    }

    /// A function that a body declares is the module's, and is known from there on.
    fn declare_prototypes(&mut self, block: &'a Block<'a>) -> Outcome {
        block.statements.iter().try_for_each(|statement| match statement {
            Statement::Prototype(function) => self.declare_function(function),
            Statement::Block(inner) => self.declare_prototypes(inner),
            _ => Ok(()),
        })
    }

    /// Without `.address_size`, which came with PTX 2.3, the code's own addresses tell.
    pub fn address_bits(&self) -> u32 {
        self.address_size.unwrap_or(if self.has_short_addresses { 32 } else { 64 })
    }

    /// What a pointer into `space` holds beyond the address in that space.
    pub fn pointer_bias(&self, space: Space) -> u64 {
        if space == Space::Const && self.has_generic_constants { space.window() } else { 0 }
    }

    pub fn name_file(&mut self, number: u64, name: &str) {
        self.files.insert(number as u32, crate::files::unescape_path(name));
    }

    fn set_target(&mut self, word: Word) -> Outcome {
        let number = word.text.strip_prefix("sm_").or(word.text.strip_prefix("compute_"));
        match (word.text, number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok())) {
            (_, Some(target @ 10..)) => self.dialect.target = target,
            ("debug", _) => self.debug = true,
            ("map_f64_to_f32", _) => self.demotes_doubles = true,
            ("texmode_unified" | "texmode_independent", _) => {}
            (text, _) => {
                return Err(self
                    .source
                    .error(word.span, format!("unknown target `{text}`"))
                    .help("write one like `sm_80`"));
            }
        }
        Ok(())
    }

    fn declare_function(&mut self, syntax: &'a ast::Function<'a>) -> Outcome {
        let name = syntax.name;
        self.has_generic_constants |= syntax.signature.parameters.iter().any(points_to_constants);
        if let (Some(linkage @ Word { text: "extern", .. }), Some(_)) = (syntax.linkage, &syntax.body) {
            self.errors.push(self.source.error(linkage.span, "an `.extern` function has no body here"));
        }
        let Some(Symbol::Function(index)) = self.scope.get(name.text) else {
            self.scope.define(self.source, name.text, name.span, Symbol::Function(self.functions.len()))?;
            self.functions.push(Function { syntax, uses: Uses::default(), is_recursive: false });
            return Ok(());
        };
        let earlier = self.functions[index].syntax;
        let source = self.source;
        let outline = |it: &ast::Function| {
            let shape =
                |formal: &Declaration| Shape::of(source, formal, &formal.variables[0]).map(|it| (it.ty, it.bytes)).ok();
            let lists = [&it.signature.results, &it.signature.parameters];
            (it.is_kernel, lists.map(|formals| formals.iter().map(shape).collect::<Vec<_>>()))
        };
        if earlier.body.is_some() && syntax.body.is_some() {
            return Err(self.source.redefinition(name.text, name.span, earlier.name.span));
        }
        if syntax.body.is_some() {
            self.functions[index].syntax = syntax;
        }
        if outline(earlier) != outline(syntax) {
            let error = self.source.error(name.span, format!("`{}` was declared with other parameters", name.text));
            return Err(error.at(self.source.file, earlier.name.span, "declared here"));
        }
        Ok(())
    }

    fn declare_variable(&mut self, declaration: &'a Declaration<'a>, variable: &'a Declarator<'a>) -> Outcome {
        let span = variable.name.span;
        match declaration.space.text {
            space @ ("reg" | "local") if self.dialect.version >= (3, 0) => {
                return Err(self.source.error(span, format!("a `.{space}` variable belongs inside a function")));
            }
            "reg" => {
                return self.scope.define_registers(self.source, declaration, variable);
            }
            _ => {}
        }
        for name in names(self.source, variable)? {
            let symbol = self.add_static(declaration, variable, &name)?;
            let external = |symbol| self.static_of(symbol).is_some_and(|index| self.statics[index].is_external);
            match self.scope.get(&name) {
                Some(_) if external(symbol) => {}
                Some(earlier) if external(earlier) => self.scope.redefine(&name, symbol),
                _ => self.scope.define(self.source, name, span, symbol)?,
            }
        }
        Ok(())
    }

    fn static_of(&self, symbol: Symbol) -> Option<usize> {
        match symbol {
            Symbol::Variable { home: Home::Static(index), .. } => Some(index),
            _ => None,
        }
    }

    /// Makes room for a variable, unless its declaration was seen before.
    pub fn add_static(&mut self, declaration: &Declaration, variable: &Declarator, name: &str) -> Outcome<Symbol<'a>> {
        if is_opaque(declaration) {
            return Ok(Symbol::Unsupported("textures"));
        }
        let shape = Shape::of(self.source, declaration, variable)?;
        let (span, element_bytes) = (variable.name.span, shape.element_bytes());
        let symbol = |index| Symbol::Variable { home: Home::Static(index), element_bytes };
        if let Some(&index) = self.static_by_declaration.get(&(span, name.into())) {
            return Ok(symbol(index));
        }
        let space = match declaration.space.text {
            "global" => Space::Global,
            "const" => Space::Const,
            "shared" => Space::Shared,
            "local" => Space::Local,
            other => return Err(self.source.error(span, format!("a `.{other}` variable belongs inside a function"))),
        };
        let is_external = declaration.linkage.is_some_and(|word| word.text == "extern");
        if shape.bytes == 0 && !is_external {
            return Err(self.source.error(span, format!("`{name}` needs a size, since it is not `.extern`")));
        }
        let address = if is_external { 0 } else { self.allocate(space, &shape, span)? };
        let variable = Variable { name: name.into(), space, address, bytes: shape.bytes, initial: Vec::new() };
        self.static_by_declaration.insert((span, name.into()), self.statics.len());
        self.statics.push(Static { variable, shape, is_external });
        Ok(symbol(self.statics.len() - 1))
    }

    fn allocate(&mut self, space: Space, shape: &Shape, span: Span) -> Outcome<u64> {
        let (end, gap, limit) = match space {
            Space::Global => (&mut self.global_end, GLOBAL_GAP, GLOBAL_VARIABLES + MAX_GLOBAL_BYTES),
            Space::Const => (&mut self.const_end, 0, MAX_CONST_BYTES),
            _ => return Ok(0),
        };
        let address = end.next_multiple_of(gap.max(shape.align.into()));
        if address + shape.bytes > limit {
            let limit = if space == Space::Const { "64 KiB" } else { "2 GiB" };
            return Err(self.source.error(span, format!("the {} variables exceed the limit of {limit}", space.name())));
        }
        *end = address + shape.bytes + gap;
        Ok(address)
    }

    /// The function that an array of function pointers starts with.
    pub fn first_function_in(&self, index: usize) -> Option<usize> {
        let address = u32::from_le_bytes(*self.statics[index].variable.initial.first_chunk()?);
        self.pointed_to.iter().copied().find(|&function| function_address(function) == u64::from(address))
    }

    /// A variable that no source declares, such as the words that a driver provides for a cooperative launch.
    pub fn hidden_static(&mut self, name: &str, space: Space, bytes: u64) -> usize {
        *self.static_by_declaration.entry((Span::default(), name.into())).or_insert_with(|| {
            let mut address = 0;
            if space == Space::Global {
                address = self.global_end.next_multiple_of(GLOBAL_GAP);
                self.global_end = address + bytes + GLOBAL_GAP;
            }
            let variable = Variable { name: name.into(), space, address, bytes, initial: Vec::new() };
            let shape = Shape { ty: Type::B8, lanes: 1, dimensions: vec![bytes], align: 16, bytes };
            self.statics.push(Static { variable, shape, is_external: false });
            self.statics.len() - 1
        })
    }

    /// What a name of the module's stands for where it is used, which must be after its declaration.
    pub fn visible_at(&self, name: &str, at: Span) -> Outcome<Option<Symbol<'a>>> {
        match self.scope.declaration(name) {
            Some((_, declaration)) if declaration.start > at.start => {
                let error = self.source.error(at, format!("`{name}` is used before it is declared"));
                Err(error.at(self.source.file, declaration, "declared here").help("declare it above its first use"))
            }
            found => Ok(found.map(|(symbol, _)| symbol)),
        }
    }

    /// Computes a declared variable's first bytes. `scopes` are those open around it, if it is in a function.
    pub fn initialise(&mut self, variable: &Declarator, scopes: &[Scope<'a>]) -> Outcome {
        let index = self.static_by_declaration.get(&(variable.name.span, variable.name.text.into()));
        let (Some(initialiser), Some(&index)) = (&variable.initialiser, index) else { return Ok(()) };
        let Static { variable: Variable { space: Space::Global | Space::Const, .. }, shape, is_external: false } =
            &self.statics[index]
        else {
            return Err(self
                .source
                .error(initialiser.span, "only `.global` and `.const` definitions take initialisers"));
        };
        let (source, shape) = (self.source, shape.clone());
        let initial = shape.initial(source, initialiser, &mut |name, at| self.constant_address(name, at, scopes))?;
        self.statics[index].variable.initial = initial;
        Ok(())
    }

    fn constant_address(&mut self, reference: &Reference, at: &Expression, scopes: &[Scope<'a>]) -> Outcome<u64> {
        let name = reference.name;
        let local = scopes.iter().rev().find_map(|scope| scope.get(name));
        let symbol = if local.is_some() { local } else { self.visible_at(name, at.span)? };
        match (symbol, symbol.and_then(|it| self.static_of(it)).map(|index| &self.statics[index])) {
            (Some(Symbol::Function(function)), _) => {
                self.pointed_to.insert(function);
                Ok(function_address(function))
            }
            // What another module defines has no address; using the null that stands for it is a fault.
            (_, Some(Static { is_external: true, .. })) => Ok(0),
            (
                _,
                Some(Static {
                    variable: Variable { space: space @ (Space::Global | Space::Const), address, .. }, ..
                }),
            ) => Ok(address + if reference.generic { space.window() } else { self.pointer_bias(*space) }),
            (Some(_), _) => Err(self.source.error(at.span, format!("the address of `{name}` is not a constant"))),
            (None, _) => {
                Err(self.source.error(at.span, format!("`{name}` is not declared")).suggest(name, self.scope.names()))
            }
        }
    }
}
