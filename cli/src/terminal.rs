//! Other people's text on the user's terminal.

use unicode_width::UnicodeWidthChar;

/// Escapes what would move the cursor, colour the screen or reverse the text.
pub(crate) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.width() {
            None | Some(0) => shown.extend(character.escape_debug()),
            Some(_) => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_command_the_terminal() {
        let shown = harmless("a\x1b[2J\n\u{9b}\u{202e} \"é\" 行列");
        assert_eq!(shown, r#"a\u{1b}[2J\n\u{9b}\u{202e} "é" 行列"#);
    }
}
