//! Kernel names: from the symbol to the full name, and from that to a short one.

use std::fmt;

/// Template arguments stay in a name that is no longer than this with them.
const LONGEST_WITH_ARGUMENTS: usize = 64;
const LONGEST: usize = 120;
/// A few hundred bytes of symbol can stand for gigabytes of name.
const LONGEST_DEMANGLED: usize = 1 << 20;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The C++ name of a kernel symbol, which may end in `.kd`. Other symbols stay as they are.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    // The demangler would also read a C name such as `f` as a type.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let mut name = Bounded(String::new());
    match parsed.map(|parsed| parsed.structured_demangle(&mut name, &Default::default())) {
        Some(Ok(())) => name.0,
        _ => symbol.to_owned(),
    }
}

/// A name that fits a slice: no return type, namespaces or parameters. Long template arguments give
/// way to the one word in them that tells most, such as the functor of a PyTorch kernel.
pub fn short_name(full: &str) -> String {
    let cleaned = without_enable_if(full).replace("(anonymous namespace)::", "");
    let (path, rest) = cleaned.split_at(cleaned.find(['<', '(']).unwrap_or(cleaned.len()));
    // Only a function's name is preceded by a type; other text is not C++.
    let function = if rest.is_empty() {
        path
    } else {
        path.trim_end().rsplit([' ', ':']).next().unwrap_or(path)
    };
    let arguments = template_arguments(rest);
    let short = match telling_word(arguments) {
        _ if function.is_empty() => cleaned.clone(),
        _ if function.len() + arguments.len() <= LONGEST_WITH_ARGUMENTS => {
            format!("{function}{arguments}")
        }
        Some(word) => format!("{function}<{word}>"),
        None => function.to_owned(),
    };
    match short.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &short[..end]),
        None if short.is_empty() => "(unnamed kernel)".to_owned(),
        None => short,
    }
}

/// A kernel returns `void`, but may spell that as a template, which would pass for its name.
fn without_enable_if(full: &str) -> &str {
    let is_conditional =
        full.split_once('<').is_some_and(|(path, _)| path.ends_with("::enable_if"));
    full.split_once("void>::type ").filter(|_| is_conditional).map_or(full, |(_, rest)| rest)
}

/// The `<…>` that `text` starts with.
fn template_arguments(text: &str) -> &str {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'<') - i32::from(byte == b'>');
        depth == 0
    });
    if text.starts_with('<') { &text[..end.map_or(text.len(), |end| end + 1)] } else { "" }
}

/// The first name that is no namespace, built-in type or mere adapter of another.
fn telling_word(arguments: &str) -> Option<&str> {
    const TELL_NOTHING: [&str; 20] = [
        "bool",
        "char",
        "const",
        "double",
        "float",
        "int",
        "long",
        "short",
        "signed",
        "unsigned",
        "void",
        "true",
        "false",
        "lambda",
        "operator",
        "array",
        "BFloat16",
        "Half",
        "ReduceOp",
        "BinaryFunctor",
    ];
    let is_adapter = |word: &str| {
        word.starts_with("gpu_kernel")
            || word.starts_with("TensorIterator")
            || word.ends_with("UnaryFunctor")
            || word.ends_with("_wrapper_t")
    };
    let mut words = arguments
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':')
        .filter_map(|path| path.rsplit(':').next());
    words.find(|word| {
        word.len() > 2
            && !word.starts_with(|c: char| c.is_ascii_digit())
            && !TELL_NOTHING.contains(word)
            && !is_adapter(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_demangled() {
        assert_eq!(demangle("_Z5scaleIfEvPT_i.kd"), "void scale<float>(float*, int)");
        assert_eq!(demangle("_Z4castPDF16_PDF16b.kd").split('(').next(), Some("cast"));
        assert_eq!(demangle("f.kd"), "f");
    }

    #[test]
    fn a_symbol_whose_name_doubles_again_and_again_stays_a_symbol() {
        let nested = |levels: usize| {
            let doublings =
                ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E"));
            format!("_Z1f1aIiiE{}", doublings.take(levels).collect::<String>())
        };
        assert_eq!(demangle(&nested(1)), "f(a<int, int>, a<a<int, int>, a<int, int> >)");
        assert_eq!(demangle(&nested(36)), nested(36));
    }

    #[test]
    fn short_names_keep_what_tells_kernels_apart() {
        for (full, short) in [
            ("__amd_rocclr_copyBuffer", "__amd_rocclr_copyBuffer"),
            ("void ns::(anonymous namespace)::scale<float>(float*, int)", "scale<float>"),
            (
                "void mul_mat_q<(ggml_type)12, 128, false>(char const*)",
                "mul_mat_q<(ggml_type)12, 128, false>",
            ),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, float, at::native::binary_internal::MulFunctor<float> >, std::array<char*, 3ul> >(int)",
                "vectorized_elementwise_kernel<MulFunctor>",
            ),
            (
                "std::enable_if<((8)>(0))&&vllm::_typeConvert<c10::Half>::exists, void>::type vllm::fused_add_rms_norm_kernel<c10::Half, 8>(c10::Half*)",
                "fused_add_rms_norm_kernel<c10::Half, 8>",
            ),
            (&demangle("_Z5scaleILi8EENSt9enable_ifIXgtT_Li0EEvE4typeEPf.kd"), "scale<8>"),
            ("unknown kernel 7", "unknown kernel 7"),
            ("", "(unnamed kernel)"),
        ] {
            assert_eq!(short_name(full), short);
        }
        assert_eq!(short_name(&"é".repeat(5000)).chars().count(), LONGEST + 1);
    }
}
