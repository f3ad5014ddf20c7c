//! No sibling modules in the workspace import one another in a circle.
//!
//! A module imports what its descendants import, and a re-exported name belongs to the module that
//! defines it. A parent and its child may use each other. Test-only code and comments do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, visit::Visit};
use testkit::Scratch;

/// The segments of a path. A module is known by its path from the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// The names that `use` brings in, and the paths that they stand for.
    bindings: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// The names of its own items.
    defined: BTreeSet<String>,
    /// Every path that it spells out.
    mentions: BTreeSet<Segments>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => {
                self.mentions.insert(path.clone());
                return self.globs.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        self.mentions.insert(path.clone());
        self.bindings.insert(name, path);
    }

    /// Works on tokens, so that it also finds the paths in a macro's arguments.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) => {
                    if colons != 2 {
                        path.clear();
                    }
                    path.push(name.to_string());
                    if path.len() > 1 {
                        self.mentions.insert(path.clone());
                    }
                }
                TokenTree::Group(group) => {
                    path.clear();
                    self.add_paths_in(group.stream());
                }
                _ => path.clear(),
            }
            colons = 0;
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        if !is_test_only(item) {
            syn::visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &syn::ImplItem) {
        if !is_test_only(item) {
            syn::visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Segments::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_paths_in(path.to_token_stream());
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_paths_in(tokens.clone());
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn is_test_only(item: &impl ToTokens) -> bool {
    let attributes = |input: syn::parse::ParseStream<'_>| {
        let attributes = input.call(syn::Attribute::parse_outer)?;
        input.parse::<TokenStream>().map(|_| attributes)
    };
    let attributes = syn::parse::Parser::parse2(attributes, item.to_token_stream()).unwrap();
    attributes.iter().any(|attribute| {
        let text = attribute.meta.to_token_stream().to_string();
        let text = text.replace(' ', "");
        text == "cfg(test)" || text.starts_with("cfg(all(test,")
    })
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    Some(match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    })
}

fn parse(file: &Path) -> Vec<Item> {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    parsed.items
}

fn joined(path: &[String], name: &str) -> Segments {
    [path, &[name.to_owned()]].concat()
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = Self::default();
        modules.add(Segments::new(), &parse(root), root.parent().unwrap());
        modules
    }

    /// `folder` holds the files of the module's children.
    fn add(&mut self, path: Segments, items: &[Item], folder: &Path) {
        let mut module = Module::default();
        for item in items.iter().filter(|item| !is_test_only(item)) {
            let Item::Mod(child) = item else {
                module.defined.extend(name_of(item).map(|n| n.to_string()));
                module.visit_item(item);
                continue;
            };
            let name = child.ident.to_string();
            let (path, folder) = (joined(&path, &name), folder.join(&name));
            let file = folder.with_extension("rs");
            match &child.content {
                Some((_, items)) => self.add(path, items, &folder),
                None if file.exists() => self.add(path, &parse(&file), &folder),
                None => self.add(path, &parse(&folder.join("mod.rs")), &folder),
            }
        }
        self.0.insert(path, module);
    }

    /// The module that `path` names or whose item it names, if that is in this crate.
    ///
    /// `hops` bounds the imports to follow, since `use anyhow::anyhow` seems to lead to itself.
    fn resolve(&self, from: &[String], path: &[String], hops: u32) -> Option<Segments> {
        let Some((first, rest)) = path.split_first() else {
            return Some(from.to_vec());
        };
        let (module, child) = (&self.0[from], joined(from, first));
        let through = |import: &[String], rest: &[String]| {
            self.resolve(from, &[import, rest].concat(), hops.checked_sub(1)?)
        };
        match first.as_str() {
            "crate" => self.resolve(&[], rest, hops),
            "self" => self.resolve(from, rest, hops),
            "super" => self.resolve(from.split_last()?.1, rest, hops),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest, hops),
            _ if module.defined.contains(first) => Some(from.to_vec()),
            _ => match module.bindings.get(first) {
                Some(import) => through(import, rest),
                None => module.globs.iter().find_map(|glob| through(glob, path)),
            },
        }
    }

    /// For each module, the siblings that it imports, each with an example.
    fn imports(&self) -> BTreeMap<Segments, BTreeMap<Segments, String>> {
        let mut imports = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (user, module) in &self.0 {
            for path in &module.mentions {
                let Some(used) = self.resolve(user, path, 6) else {
                    continue;
                };
                if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
                    let example = format!("{} uses {}", user.join("::"), path.join("::"));
                    let siblings = imports.entry(user[..=fork].to_vec()).or_default();
                    siblings.entry(used[..=fork].to_vec()).or_insert(example);
                }
            }
        }
        imports
    }

    /// The imports that are part of a circle.
    fn circular_imports(&self) -> Vec<String> {
        let imports = self.imports();
        let leads_to = |start: &Segments, goal: &Segments| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![start.clone()]);
            while let Some(module) = next.pop() {
                if seen.insert(module.clone()) {
                    next.extend(
                        imports
                            .get(&module)
                            .into_iter()
                            .flat_map(|m| m.keys().cloned()),
                    );
                }
            }
            seen.contains(goal)
        };
        let mut circular = Vec::new();
        for (user, siblings) in &imports {
            let back = siblings.iter().filter(|(used, _)| leads_to(used, user));
            circular.extend(back.map(|(_, example)| example.clone()));
        }
        circular
    }
}

#[test]
fn the_workspace_has_no_circles() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (mut checked, mut found) = (0, String::new());
    for name in testkit::names(workspace) {
        let roots = ["lib.rs", "main.rs"].map(|root| workspace.join(&name).join("src").join(root));
        for root in roots.iter().filter(|root| root.exists()) {
            checked += 1;
            for import in Crate::read(root).circular_imports() {
                found += &format!("{name}: {import}\n");
            }
        }
    }
    assert!(checked >= 10, "only {checked} crates in {workspace:?}");
    assert!(found.is_empty(), "these imports form circles:\n{found}");
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let is_circle = |back: &str| {
        let dir = Scratch::new();
        let source = format!(
            "pub use a::A as Renamed; pub use a::*; pub struct Root;
             mod a {{ pub struct A(crate::b::B); }}
             mod b {{ pub struct B(crate::c::C); }}
             mod c {{ pub struct C; {back} }}"
        );
        fs::write(dir.join("lib.rs"), source).unwrap();
        !Crate::read(&dir.join("lib.rs"))
            .circular_imports()
            .is_empty()
    };
    for back in [
        "use crate::a::A;",
        "use super::{a::{self}};",
        "use crate::Renamed;",
        "use crate::A;",
        "fn f(_: Vec<self::super::a::A>) {}",
        "fn f() { println!(\"{}\", crate::a::A::NAME); }",
        "mod inner { fn f() { use super::super::a::A; } }",
    ] {
        assert!(is_circle(back), "{back}");
    }
    for harmless in [
        "use crate::Root;",
        "use other::a::A;",
        "/// [`crate::a::A`]\nfn f() {}",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "impl C { #[cfg(test)] fn f(_: crate::a::A) {} }",
    ] {
        assert!(!is_circle(harmless), "{harmless}");
    }
}
