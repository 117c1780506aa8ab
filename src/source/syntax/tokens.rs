//! Splits any text into tokens, with rustc's lexer.

use std::ops::Range;

use ra_ap_rustc_lexer::{FrontmatterAllowed, LiteralKind, TokenKind as Lexed, tokenize};

/// One token of Rust source. Whitespace and comments, doc comments too, yield none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'text> {
    pub kind: TokenKind,
    pub text: &'text str,
    /// In bytes, from the start of the text that was given to [`tokens`].
    pub offset: usize,
}

impl<'text> Token<'text> {
    /// What is between the quotes of a string or a character, with any escapes as written.
    pub fn quoted(&self) -> Option<&'text str> {
        let text = (self.kind == TokenKind::Quoted).then_some(self.text)?;
        let inside = text[text.find(['"', '\''])? + 1..].trim_end_matches('#');
        Some(inside.strip_suffix(['"', '\'']).unwrap_or(inside))
    }

    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.text.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    /// A lifetime or a label.
    Lifetime,
    Number,
    /// A string or character literal of any kind, with its prefix and quotes.
    Quoted,
    /// One character. Only the parser joins `-` and `>`.
    Punctuation,
}

/// The tokens of `text`, which must not start inside a comment or a literal.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut end = 0;
    tokenize(text, FrontmatterAllowed::No).filter_map(move |token| {
        let offset = end;
        end += token.len as usize;
        let kind = match token.kind {
            Lexed::Whitespace | Lexed::LineComment { .. } | Lexed::BlockComment { .. } => {
                return None;
            }
            Lexed::Ident | Lexed::RawIdent | Lexed::InvalidIdent | Lexed::UnknownPrefix => {
                TokenKind::Word
            }
            Lexed::Lifetime { .. } | Lexed::RawLifetime | Lexed::UnknownPrefixLifetime => {
                TokenKind::Lifetime
            }
            Lexed::Literal {
                kind: LiteralKind::Int { .. } | LiteralKind::Float { .. },
                ..
            } => TokenKind::Number,
            Lexed::Literal { .. } => TokenKind::Quoted,
            _ => TokenKind::Punctuation,
        };
        let text = &text[offset..end];
        Some(Token { kind, text, offset })
    })
}
