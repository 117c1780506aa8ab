//! Random programs whose every branch holds a probe from `runtime.rs`.

use cargo_faultloc::internals::{Lines, Position};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const FUNCTIONS_IN_FAMILY: usize = 3;

// In these patterns `@` marks a probe and `#` is its number. `~` marks the place that runs when the
// latest probe of the same pattern gives false or `None`. `<S>` is some statements, `<L>` the same in
// a loop, `<E>` a number, `<C>` a condition, `<F>` a call, and `<K>` a closure's statements.
const SIMPLE_STATEMENTS: &[&str] = &["@at(#, ());", "s ^= <E>;", "let x = <E>;", "s += <E>;"];
const STATEMENTS: &[&str] = &[
    "if @coin(#) {<S>~}",
    "if <C> {<S>} else {<S>}",
    "if <C> {<S>} else if <C> {<S>} else {<S>}",
    "if let Some(y) = @maybe(#) {<S>} else {<S>}",
    "if @coin(#) {<S><J>\n~}",
    "let Some(z) = @maybe(#) else {<S>return None;\n};",
    "match <E> {\n0 => {<S>}\n1 | 3 => {<S>}\n_ => s ^= <E>,\n}",
    "match @maybe(#) {\nSome(0) => {<S>}\nSome(y) if <C> => {<S>}\nNone => {<S><J>\n}\n_ => {<S>}\n}",
    "match (@number(#), @maybe(#)) {\n(0, None) => {<S>}\n(1, _) => s ^= <E>,\n(_, Some(1)) => {<S>}\n_ => {}\n}",
    "match <E> {\ny if <C> => {<S>}\ny if <C> => s ^= <E>,\n_ => {<S>}\n}",
    "for i in 0..<E> % 4 {<L>}",
    "for i in 0..@number(#) {<L>}",
    "while @coin(#) {<L>}",
    "while @coin(#) && <C> {<L>}",
    "while let Some(0 | 1) = @maybe(#) {<L>}",
    "loop {\nif @coin(#) {\n@at(#, ());\nbreak;\n}<L>}",
    "'outer: for i in 0..@number(#) {\nwhile @coin(#) {\nif <C> {<S>continue 'outer;\n} else if <C> {<S>break 'outer;\n}<L>}<L>}",
    "'block: {\nif <C> {<S>break 'block;\n}<S>}",
    "@maybe(#)~?;",
    "assert!(@risky(#, true, false));",
    "assert_eq!(@risky(#, 1, 2), 1, \"é {}\", <E>);",
    "if @risky(#, false, true) {\n@at(#, ());\npanic!(\"first\\nsecond\");\n}",
    "if @risky(#, false, true) {\n@at(#, ());\ndie();\n}",
    "log!(<E>);",
    "let text = (\"größe\", format!(\"{}\", <E>));",
];
/// Seeds from this one on have [`COMPARING_MATCHES`] too.
const FIRST_COMPARING_SEED: u64 = 1000;
/// Their patterns are tested one after another, by code that has regions of its own.
const COMPARING_MATCHES: &[&str] = &[
    "match [\"a\", \"b\", \"c\", \"d\"][(<E> % 4) as usize] {\n\"a\" => {<S>}\n\"b\" => s ^= <E>,\n\"c\" => {<S><J>\n}\n_ => {<S>}\n}",
    "match <E> {\n0..=1 => {<S>}\n2..=5 => {<S>}\n_ => s ^= <E>,\n}",
    "match [None, Some(\"a\"), Some(\"b\")][(<E> % 3) as usize] {\nSome(\"a\") => {<S>}\nSome(y) => {<S>}\nNone => {<S>}\n}",
    "match &[1, 2, 3][(<E> % 4) as usize..] {\n[] => {<S>}\n[y] => {<S>}\n[1, ..] => s ^= <E>,\n_ => {<S>}\n}",
];
const SIMPLE_NUMBERS: &[&str] = &[
    "@number(#)",
    "[1, 2][@risky(#, 0, 9)]",
    "vec![1, 2][@risky(#, 0, 9)]",
    "(@risky(#, 1, u64::MAX) + 1)",
    "(6 / @risky(#, 2, 0))",
    "@risky(#, Some(1), None).unwrap()",
];
const NUMBERS: &[&str] = &[
    "<F>.unwrap_or(0)",
    "<F>.unwrap_or(1)",
    "<F>?",
    "@maybe(#)~?",
    "@at(#, @maybe(#)~? + @risky(#, 1, u64::MAX / 2) * 4)",
    "attempt!(<F>)",
    "@at(#, <E> ^ <E>)",
    "(if <C> { <E> } else { <E> })",
    "@at(#, 0..2u64)\n.filter_map(|i| {<K>Some(i)\n})\n.sum::<u64>()",
    "@at(#, Some(1)).map_or(0, |i| if @coin(#) { [1, 2][@risky(#, 0, 9)] } else { @number(#) })",
    "@at(#, ()).eq(&()).then(|| caught(|| {<K>None\n})).unwrap_or(0)",
];
const CONDITIONS: &[&str] = &["<E> > 1", "(<C> && <C>)", "(<C> || <C>)", "!(<C>)"];

pub struct Generated {
    pub text: String,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Copy)]
pub struct Probe {
    pub number: usize,
    pub position: Position,
    pub is_brace: bool,
}

/// Functions come in families, within which each may call itself and those before it.
pub fn generate(seed: u64, families: usize) -> Generated {
    let mut generator = Generator {
        random: Pcg64::seed_from_u64(seed),
        text: String::new(),
        probes: Vec::new(),
        function: 0,
        has_comparing_matches: seed >= FIRST_COMPARING_SEED,
    };
    let mut entries = String::new();
    for function in 0..families * FUNCTIONS_IN_FAMILY {
        generator.function = function;
        let signature = format!("fn f{function}(depth: u32) -> Option<u64>");
        let body = "let mut s = @at(#, 0u64);<S><S>Some(<E>)\n";
        let pattern = match function % 10 {
            3 => format!("{signature} {{\n@at(#, ());\ndrive(async {{\n{body}}})\n}}\n"),
            7 => format!(
                "macro_rules! m{function} {{ ($($t:ty),*) => {{ $({signature} {{\nlet t: $t;\n{body}}})* }} }}\nm{function}!(u8);\n"
            ),
            _ => format!("{signature} {{\nlet exit = Exit(^);\n{body}~}}\n"),
        };
        let context = Context {
            depth: 3,
            in_loop: false,
            is_async: function % 10 == 3,
        };
        generator.expand(&pattern, context);
        if (function + 1) % FUNCTIONS_IN_FAMILY == 0 {
            entries += &format!("f{function}, ");
        }
    }
    let text =
        generator.text + &format!("const ENTRIES: &[fn(u32) -> Option<u64>] = &[{entries}];\n");
    let lines = Lines::new(&text);
    let locate = |&(number, offset)| Probe {
        number,
        position: lines.position(offset),
        is_brace: text[offset..].starts_with('}'),
    };
    let probes = generator.probes.iter().map(locate).collect();
    Generated { text, probes }
}

struct Generator {
    random: Pcg64,
    text: String,
    /// Each probe's number and offset.
    probes: Vec<(usize, usize)>,
    function: usize,
    has_comparing_matches: bool,
}

#[derive(Clone, Copy)]
struct Context {
    depth: u32,
    in_loop: bool,
    is_async: bool,
}

impl Generator {
    fn expand(&mut self, pattern: &str, mut context: Context) {
        // An unlabelled jump may not leave a labelled block.
        context.in_loop &= !pattern.starts_with("'block");
        let (mut latest, mut exit) = (0, None);
        let mut rest = pattern;
        while let Some(character) = rest.chars().next() {
            if let [b'<', kind @ b'A'..=b'Z', b'>', ..] = *rest.as_bytes() {
                // Nor may it be in a `while` condition.
                let in_loop = context.in_loop && !pattern.starts_with("while");
                self.fill(kind, Context { in_loop, ..context });
                rest = &rest[3..];
                continue;
            }
            match character {
                '@' => {
                    latest = 2 * self.text.len();
                    self.probes.push((latest, self.text.len()));
                }
                '#' => self.text += &latest.to_string(),
                '^' if self.text.ends_with("Exit(") => {
                    let number = *exit.insert(2 * self.text.len());
                    self.text += &number.to_string();
                }
                '~' => self
                    .probes
                    .push((exit.unwrap_or(latest + 1), self.text.len())),
                _ => self.text.push(character),
            }
            rest = &rest[character.len_utf8()..];
        }
    }

    fn fill(&mut self, kind: u8, context: Context) {
        let inner = Context {
            depth: context.depth.saturating_sub(1),
            ..context
        };
        let is_compound = self.random.random_range(0..4) < context.depth;
        match kind {
            b'S' | b'L' | b'K' => self.statements(kind, inner),
            b'E' if context.is_async && self.random.random_bool(0.3) => {
                let awaits = [
                    "@at(#, Pause).await",
                    "@at(#, async { [1][@risky(#, 0, 9)] }).await",
                ];
                self.one_of(&awaits, inner);
            }
            b'E' if is_compound => self.one_of(NUMBERS, inner),
            b'E' => self.one_of(SIMPLE_NUMBERS, inner),
            b'C' if is_compound => self.one_of(CONDITIONS, inner),
            b'C' => self.expand("@coin(#)", inner),
            b'J' if context.in_loop => self.one_of(&["break;", "continue;", "return None;"], inner),
            b'J' => self.one_of(&["return None;", "bail!();"], inner),
            _ => {
                let first = self.function - self.function % FUNCTIONS_IN_FAMILY;
                let callee = self.random.random_range(first..=self.function);
                let call = if callee == self.function {
                    format!(
                        "(if @at(#, depth) > 0 {{ f{callee}(@at(#, depth - 1)) }} else {{ @maybe(#) }})"
                    )
                } else {
                    format!("f{callee}(@at(#, depth))")
                };
                self.expand(&call, inner);
            }
        }
    }

    fn statements(&mut self, kind: u8, mut context: Context) {
        context.in_loop = kind == b'L' || context.in_loop && kind != b'K';
        context.is_async &= kind != b'K';
        self.text.push('\n');
        for _ in 0..self.random.random_range(1..=2) {
            let is_compound = self.random.random_range(0..5) < 2 * context.depth + 1;
            let is_comparing = self.has_comparing_matches && self.random.random_bool(0.2);
            self.one_of(
                match (is_compound, is_comparing) {
                    (true, true) => COMPARING_MATCHES,
                    (true, false) => STATEMENTS,
                    (false, _) => SIMPLE_STATEMENTS,
                },
                context,
            );
            self.text.push('\n');
        }
    }

    fn one_of(&mut self, patterns: &[&str], context: Context) {
        let pattern = patterns[self.random.random_range(0..patterns.len())];
        self.expand(pattern, context);
    }
}
