//! Finds a file's functions, test code and child modules.

use std::ops::Range;

use ra_ap_parser::SyntaxKind::*;

use super::attributes::Attributes;
use super::tokens::{Token, tokens};
use super::tree::{NodeIndex, SyntaxTree};

/// What one file declares. Ranges are of bytes.
#[derive(Debug, Default)]
pub struct Outline {
    /// In order of their starts.
    items: Vec<Item>,
    /// In order, and disjoint.
    test_code: Vec<Range<usize>>,
    pub children: Vec<Child>,
}

/// A function with a body, or a `macro_rules!` definition.
#[derive(Debug, PartialEq, Eq)]
pub struct Item {
    /// Relative to the file's module, as in `cart::Cart::total` or `getter!::$name`.
    pub name: String,
    /// Where its attributes start. Code that an attribute macro adds is mapped there.
    pub attributes_start: usize,
    /// From the signature to the closing brace.
    pub range: Range<usize>,
    /// Where its `fn` or `macro_rules` is.
    pub keyword_start: usize,
    /// Where a function's opening brace is.
    pub body_start: Option<usize>,
    /// Whether this is, or is within, a macro definition, and so may stand for many functions.
    pub is_template: bool,
    pub is_const: bool,
    /// Whether an attribute macro may have replaced its code. That of an async method can stand on
    /// its `impl`.
    pub may_be_rebuilt: bool,
    parent: Option<usize>,
}

/// Another file that this one brings in, by `mod name;` or `include!`.
#[derive(Debug, PartialEq, Eq)]
pub struct Child {
    /// Relative to the file's module. Empty for a file included at the top level.
    pub module: String,
    pub path: ModulePath,
    pub is_test_code: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ModulePath {
    /// `STEM.rs` or `STEM/mod.rs`, in the folder of the file's children.
    Stem(String),
    /// This path, from the folder of the file's children.
    AmongChildren(String),
    /// This path, from the file's own folder.
    Beside(String),
}

impl Outline {
    pub fn new(text: &str) -> Self {
        let declares =
            |token: &Token| matches!(token.text, "fn" | "mod" | "macro_rules" | "include" | "cfg");
        let mut reader = OutlineReader {
            tree: &SyntaxTree::new(text, tokens(text), declares),
            scopes: Vec::new(),
            outline: Self::default(),
        };
        for node in reader.tree.subtree(0) {
            reader.visit(node);
        }
        reader.outline
    }

    /// In order of their starts.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The innermost item around `offset`.
    pub fn item_at(&self, offset: usize) -> Option<&Item> {
        let started = (self.items).partition_point(|item| item.attributes_start <= offset);
        let latest = self.items[..started].last();
        std::iter::successors(latest, |item| Some(&self.items[item.parent?]))
            .find(|item| offset < item.range.end)
    }

    /// Whether `offset` is in a test function or under `cfg(test)`.
    pub fn is_test_code(&self, offset: usize) -> bool {
        let ended = self.test_code.partition_point(|range| range.end <= offset);
        (self.test_code.get(ended)).is_some_and(|range| range.contains(&offset))
    }
}

struct OutlineReader<'a> {
    tree: &'a SyntaxTree<'a>,
    /// Those around the node that is being visited, outermost first.
    scopes: Vec<ItemScope>,
    outline: Outline,
}

/// The inside of a named item.
#[derive(Clone, Default)]
struct ItemScope {
    /// The node that follows it.
    end: NodeIndex,
    /// Empty, or ending in `::`.
    prefix: String,
    /// The folders that inline modules stand for: empty, or ending in `/`.
    folders: String,
    item: Option<usize>,
    is_template: bool,
}

impl<'a> OutlineReader<'a> {
    fn visit(&mut self, node: NodeIndex) -> Option<()> {
        while self.scopes.pop_if(|scope| scope.end <= node).is_some() {}
        let tree = self.tree;
        let attributes = self.read_attributes(node);
        match tree.kind(node) {
            FN | MACRO_RULES => self.add_item(node, &attributes)?,
            IMPL => _ = self.enter(node, &self_type(tree, node)?),
            TRAIT => _ = self.enter(node, tree.name(node)?),
            MODULE => self.add_module(node, tree.name(node)?, &attributes),
            MACRO_CALL if tree.last_name(tree.child(node, PATH)?) == "include" => {
                let path = tree
                    .tokens_of(tree.child(node, TOKEN_TREE)?)
                    .get(1)?
                    .quoted()?;
                let module = self.scope().prefix.trim_end_matches(':').to_owned();
                self.add_child(node, module, ModulePath::Beside(path.to_owned()));
            }
            _ => {}
        }
        Some(())
    }

    /// Also takes note of the test code that they make.
    fn read_attributes(&mut self, node: NodeIndex) -> Attributes<'a> {
        let tree = self.tree;
        let mut attributes = Attributes::default();
        for attribute in tree.attributes(node) {
            attributes.add(tree.tokens_of(attribute));
        }
        if attributes.make_test_code
            && let [first, .., last] = tree.tokens_of(node)
            && !self.outline.is_test_code(first.offset)
        {
            self.outline.test_code.push(first.offset..last.range().end);
        }
        attributes
    }

    fn add_item(&mut self, node: NodeIndex, attributes: &Attributes) -> Option<()> {
        let (tree, is_function) = (self.tree, self.tree.kind(node) == FN);
        let (mark, body) = if is_function {
            ("", BLOCK_EXPR)
        } else {
            ("!", TOKEN_TREE)
        };
        let name = format!("{}{mark}", tree.name(node)?);
        let body = tree.tokens_of(tree.child(node, body)?);
        let last_attribute = tree.attributes(node).last();
        let all = tree.nodes[node].tokens.clone();
        let start = last_attribute.map_or(all.start, |last| tree.nodes[last].tokens.end);
        let keyword = (start..all.end).find(|&at| matches!(tree.text(at), "fn" | "macro_rules"))?;
        let is_qualified = |word| (start..keyword).any(|at| tree.text(at) == word);
        let outer = self.scope();
        let item = Item {
            name: outer.prefix + &name,
            attributes_start: tree.tokens[all.start].offset,
            range: tree.tokens[start].offset..body.last()?.range().end,
            keyword_start: tree.tokens[keyword].offset,
            body_start: is_function.then_some(body[0].offset),
            is_template: outer.is_template || !is_function,
            is_const: is_qualified("const"),
            may_be_rebuilt: attributes.may_be_macros || is_qualified("async"),
            parent: outer.item,
        };
        let index = self.outline.items.len();
        let scope = self.enter(node, &name);
        (scope.item, scope.is_template) = (Some(index), item.is_template);
        self.outline.items.push(item);
        Some(())
    }

    fn add_module(&mut self, node: NodeIndex, name: &str, attributes: &Attributes) {
        let stem = name.trim_start_matches("r#");
        if self.tree.child(node, ITEM_LIST).is_some() {
            let folder = attributes.paths.first().unwrap_or(&stem);
            self.enter(node, name).folders += &format!("{folder}/");
            return;
        }
        let ItemScope {
            prefix, folders, ..
        } = self.scope();
        let named = attributes
            .paths
            .iter()
            .map(|path| match folders.is_empty() {
                true => ModulePath::Beside(path.to_string()),
                false => ModulePath::AmongChildren(format!("{folders}{path}")),
            });
        let is_usual = attributes.paths.is_empty() || attributes.has_conditional_path;
        for path in named.chain(is_usual.then(|| ModulePath::Stem(format!("{folders}{stem}")))) {
            self.add_child(node, format!("{prefix}{name}"), path);
        }
    }

    fn add_child(&mut self, node: NodeIndex, module: String, path: ModulePath) {
        let is_test_code = self
            .outline
            .is_test_code(self.tree.tokens_of(node)[0].offset);
        self.outline.children.push(Child {
            module,
            path,
            is_test_code,
        });
    }

    fn enter(&mut self, node: NodeIndex, name: &str) -> &mut ItemScope {
        let mut scope = self.scope();
        scope.end = self.tree.subtree(node).end;
        scope.prefix += &format!("{name}::");
        let index = self.scopes.len();
        self.scopes.push(scope);
        &mut self.scopes[index]
    }

    fn scope(&self) -> ItemScope {
        self.scopes.last().cloned().unwrap_or_default()
    }
}

/// The last name in the type that an `impl` is for, or all of a tuple, slice or array type.
fn self_type(tree: &SyntaxTree, implementation: NodeIndex) -> Option<String> {
    let header = tree.children(implementation);
    let last = header
        .take_while(|&child| !matches!(tree.kind(child), WHERE_CLAUSE | ASSOC_ITEM_LIST))
        .last()?;
    tree.subtree(last).find_map(|node| match tree.kind(node) {
        PATH => Some(tree.last_name(node).to_owned()),
        TUPLE_TYPE | PAREN_TYPE | SLICE_TYPE | ARRAY_TYPE => Some(
            tree.tokens_of(node)
                .iter()
                .map(|token| token.text)
                .collect(),
        ),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Checks the item around each `@`. A name in test code ends in `*`.
    #[track_caller]
    fn check(text: &str, expected: &[&str]) {
        let outline = Outline::new(&text.replace('@', " "));
        let describe = |(offset, _)| {
            let name = outline.item_at(offset).map_or("", |item| &item.name);
            format!(
                "{name}{}",
                if outline.is_test_code(offset) {
                    "*"
                } else {
                    ""
                }
            )
        };
        let found: Vec<_> = text.match_indices('@').map(describe).collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn functions_are_named_by_what_is_around_them() {
        check(
            "mod a { fn f(g: fn(u8) -> u8) -> impl Fn() { fn g() {@} || @ } @ }
             trait T: U { fn bare(); fn given<const N: usize>() -> A<{ N }> {@} }
             impl<F: Fn() -> u8> a::T<F> for &'a mut b::Cart<F> where F: X { fn m() {@} }
             impl dyn T + Send { #[inline@] fn n() {} }
             impl T for [u8] { fn o() {@} }",
            &[
                "a::f::g", "a::f", "", "T::given", "Cart::m", "T::n", "[u8]::o",
            ],
        );
    }

    #[test]
    fn macros_are_looked_into() {
        check(
            "macro_rules! m { ($t:ty) => { impl T for $t { $v fn $n() {@} } || @ } }
             proptest! { #[test] fn holds(a in 0..3) {@} }
             macro_rules! each { ($($t:ty)*) => ($(impl T for $t { fn f() {@} })*) }
             choose! { yes { fn g() {@} } no { } }",
            &["m!::$t::$n", "m!", "holds*", "each!::$t::f", "g"],
        );
    }

    #[test]
    fn test_code_is_what_only_tests_compile() {
        check(
            r#"#[cfg(test)] use a::{b, c}; fn a() {@}
             #[cfg(all(unix, test))] impl<A, B> S<A, B> { fn b() {@} }
             #[cfg(any(test, feature = "x"))] fn c() {@}
             #[cfg(not(test))] fn d() {@}
             #[tokio::test(flavor = "x")] #[ignore] async fn e() {@}
             mod m { #![cfg(test)] fn f() {} fn g() {@} }
             fn test_it() { #[cfg(test)] log(); @ }
             mod tests { fn h() {@} }"#,
            &["a", "S::b*", "c", "d", "e*", "m::g*", "test_it", "tests::h"],
        );
    }

    #[test]
    fn a_range_runs_from_the_first_qualifier() {
        let text = "/// Doc.\n#[inline]\npub(crate) const unsafe extern \"C\" fn f() { } ";
        let outline = Outline::new(text);
        let item = outline.item_at(text.find('#').unwrap()).unwrap();
        assert_eq!(
            &text[item.range.clone()],
            text[text.find("pub").unwrap()..].trim()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_tokens_give_items_within_the_text(
            text in r#"((fn|impl|mod|trait|pub|for|macro_rules|include|extern|a|"p"|#\[test\]|#!\[cfg\(test\)\]|fn a \{|[\]\[#!$(){}<>;=]) ){0,30}"#
        ) {
            let outline = Outline::new(&text);
            for item in &outline.items {
                prop_assert!(item.attributes_start <= item.range.start);
                prop_assert!(text.get(item.range.clone()).is_some());
            }
        }
    }
}
