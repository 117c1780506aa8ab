// Colours Rust's tokens, as far as a regular expression can tell them apart.

const SYNTAX = new RegExp([
  String.raw`(?<comment>//.*|/\*[^]*?\*/)`,
  String.raw`(?<literal>[bc]?r(?<hashes>#*)"[^]*?"\k<hashes>|[bc]?"(?:[^"\\]|\\[^])*"|b?'(?:[^'\\\n]|\\.[^'\n]*)'|\d\w*(?:\.\d\w*)?|(?:true|false)\b)`,
  String.raw`(?<keyword>(?:as|async|await|break|const|continue|crate|dyn|else|enum|extern|fn|for|if|impl|in|let|loop|match|mod|move|mut|pub|ref|return|self|static|struct|super|trait|type|unsafe|use|where|while)\b)`,
  String.raw`(?<type>[A-Z]\w*|(?:[iu](?:8|16|32|64|128|size)|f32|f64|bool|char|str)\b|\w+!(?!=))`,
  String.raw`\w+`,
].join("|"), "gu");
const SYNTAX_CLASSES = ["comment", "literal", "keyword", "type"];

// For each line, the coloured stretches as [from, to, class].
function highlight(file) {
  const stretches = linesOf(file).map(() => []);
  let line = 0;
  let lineStart = 0;
  for (const match of file.text.matchAll(SYNTAX)) {
    const className = SYNTAX_CLASSES.find((name) => match.groups[name]);
    if (!className) continue;
    let offset = match.index;
    for (const part of match[0].split("\n")) {
      while (offset > lineStart + file.lines[line].length) lineStart += file.lines[line++].length + 1;
      stretches[line].push([offset - lineStart, offset - lineStart + part.length, className]);
      offset += part.length + 1;
    }
  }
  return stretches;
}
