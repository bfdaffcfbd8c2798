//! Finds the texts that the product can print: the string literals of its code, without comments and tests.

use std::{fs, path::Path};

use syn::{Attribute, Expr, Item, LitStr, Macro, Token, punctuated::Punctuated, visit::Visit};
use walkdir::{DirEntry, WalkDir};

pub fn in_the_product() -> Vec<String> {
    let is_only_for_tests =
        |entry: &DirEntry| entry.path().file_stem().is_some_and(|name| name == "tests" || name == "simulation");
    let entries = WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).into_iter();
    let paths = entries.filter_entry(|entry| !is_only_for_tests(entry)).map(|entry| entry.unwrap().into_path());
    let files = paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    files.flat_map(|file| literals_in(&fs::read_to_string(file).unwrap())).collect()
}

fn literals_in(source: &str) -> Vec<String> {
    let mut literals = Literals(Vec::new());
    literals.visit_file(&syn::parse_file(source).unwrap());
    literals.0
}

struct Literals(Vec<String>);

impl Visit<'_> for Literals {
    fn visit_lit_str(&mut self, literal: &LitStr) {
        self.0.push(literal.value());
    }

    fn visit_item(&mut self, item: &Item) {
        let attributes = match item {
            Item::Mod(it) => &it.attrs[..],
            Item::Impl(it) => &it.attrs,
            Item::Fn(it) => &it.attrs,
            _ => &[],
        };
        let is_test = |it: &Attribute| it.meta.require_list().is_ok_and(|list| list.tokens.to_string() == "test");
        if !attributes.iter().any(is_test) {
            syn::visit::visit_item(self, item);
        }
    }

    /// Only `#[error("…")]` holds a message. Doc comments are attributes too, and are left out here.
    fn visit_attribute(&mut self, attribute: &Attribute) {
        let error = attribute.meta.require_list().ok().filter(|list| list.path.is_ident("error"));
        let first = error.and_then(|list| list.tokens.clone().into_iter().next());
        self.0.extend(first.and_then(|token| syn::parse_str::<LitStr>(&token.to_string()).ok()).map(|it| it.value()));
    }

    /// Macros that print or fail, such as `write!` and `ensure!`, take a list of expressions.
    fn visit_macro(&mut self, call: &Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }
}

#[test]
fn comments_names_and_tests_hold_no_message() {
    let source = r#"
        /// A doc comment.
        #[error("an error of {}", .0)]
        struct Name(String);

        // A comment.
        fn run() { ensure!(is_fine("plain"), "in a \
                                              macro"); }

        #[cfg(test)]
        mod checks { const TEXT: &str = "in a test"; }
    "#;
    assert_eq!(literals_in(source), ["an error of {}", "plain", "in a macro"]);
}
