// compare-api.js RELEASED TODAY CRATE...: compares two folders of rustdoc's JSON.
// It lists what each crate promises, and fails if a released promise is gone or reads differently.
// It errs on the strict side: a parameter that became generic counts as changed.
'use strict';
const fs = require('fs');

// What a user cannot name on stable Rust.
const UNSTABLE_TRAITS = ['Freeze', 'UnsafeUnpin', 'StructuralPartialEq', 'TrivialClone'];

// A map from the name of each promise to its terms.
function promisesOf(folder, crate) {
  const { root, index, paths } = JSON.parse(fs.readFileSync(`${folder}/${crate}.json`));
  const promises = new Map();

  // A type goes by its crate and name, since it may move between private modules.
  const nameOf = ({ id, path }) => (paths[id] ? `${paths[id].path[0]}::${paths[id].path.at(-1)}` : path);
  const spell = (terms) =>
    JSON.stringify(terms, (_, part) => {
      if (part?.path === undefined || part.id === undefined) return part;
      return part.args ? [nameOf(part), part.args] : nameOf(part);
    });
  const promise = (name, terms = true) => promises.set(name, spell(terms));
  const items = (ids) => ids.map((id) => index[id]).filter(Boolean);
  const kindOf = (item) => Object.entries(item.inner)[0];
  const isExhaustive = (item) => !item.attrs.includes('non_exhaustive');
  const names = (list) => list.map((item) => item.name).sort();

  function addMembers(path, ids) {
    for (const item of items(ids)) add(`${path}::${item.name}`, item);
  }

  function addFields(path, item, kind) {
    const named = kind.plain ?? kind.struct;
    const ids = named?.fields ?? kind.tuple ?? [];
    addMembers(path, ids);
    if (isExhaustive(item) && !named?.has_stripped_fields && !ids.includes(null)) {
      promise(`all the fields of ${path}`, [named ? 'named' : kind.tuple ? 'tuple' : 'unit', names(items(ids))]);
    }
  }

  function addImpls(path, ids) {
    for (const { impl } of items(ids).map((item) => item.inner)) {
      if (!impl.trait) {
        addMembers(path, impl.items);
      } else if (!impl.blanket_impl && !impl.is_negative && !UNSTABLE_TRAITS.includes(impl.trait.path)) {
        const types = items(impl.items).flatMap((item) => item.inner.assoc_type?.type ?? []);
        promise(`impl ${spell(impl.trait)} for ${spell(impl.for)}`, [impl.generics, types]);
      }
    }
  }

  function addImport(path, { id, name, source, is_glob }) {
    const target = index[id];
    if (!target) promise(`re-export ${path}::${name}`, nameOf({ id, path: source }));
    else add(is_glob ? path : `${path}::${name}`, target);
  }

  function isRequired({ inner }) {
    return inner.function?.has_body === false || inner.assoc_type?.type === null || inner.assoc_const?.value === null;
  }

  function add(path, item) {
    const [kind, inner] = kindOf(item);
    const name = `${kind} ${path}`;
    switch (kind) {
      case 'module':
        promise(name);
        for (const member of items(inner.items)) {
          if (member.inner.use) addImport(path, member.inner.use);
          else add(`${path}::${member.name}`, member);
        }
        break;
      case 'function': {
        const { sig, generics, header } = inner;
        promise(name, [sig.inputs.map(([, type]) => type), sig.output, generics, header.is_unsafe, header.is_async]);
        if (header.is_const) promise(`const ${name}`);
        if (inner.has_body) promise(`the body of ${name}`);
        break;
      }
      case 'struct':
        promise(name, inner.generics);
        addFields(path, item, inner.kind);
        addImpls(path, inner.impls);
        break;
      case 'enum':
        promise(name, inner.generics);
        if (isExhaustive(item)) promise(`all the variants of ${path}`, names(items(inner.variants)));
        addMembers(path, inner.variants);
        addImpls(path, inner.impls);
        break;
      case 'variant':
        promise(name, inner.discriminant?.value ?? true);
        addFields(path, item, inner.kind);
        break;
      case 'trait':
        promise(name, [inner.generics, inner.bounds, inner.is_unsafe]);
        if (inner.is_dyn_compatible) promise(`dyn ${path}`);
        promise(`all that ${name} requires`, names(items(inner.items).filter(isRequired)));
        addMembers(path, inner.items);
        addImpls(path, inner.implementations);
        break;
      case 'constant':
      case 'assoc_const':
      case 'static':
        promise(name, inner.type);
        break;
      case 'struct_field':
      case 'type_alias':
      case 'assoc_type':
        promise(name, inner);
        break;
      case 'macro':
        promise(name);
        break;
      default:
        throw new Error(`cannot compare ${name}`);
    }
  }

  add(crate, index[root]);
  return promises;
}

const [released, today, ...crates] = process.argv.slice(2);
for (const crate of crates.map((name) => name.replaceAll('-', '_'))) {
  const [before, now] = [released, today].map((folder) => promisesOf(folder, crate));
  if (before.size < 2) throw new Error(`found no public items in ${crate}`);
  const broken = [...before].filter(([name, terms]) => now.get(name) !== terms);
  for (const [name, terms] of broken) {
    console.error(now.has(name) ? `changed: ${name}\n  was ${terms}\n  now ${now.get(name)}` : `gone: ${name}`);
    process.exitCode = 1;
  }
  console.log(`${crate}: ${before.size - broken.length} of ${before.size} released promises hold`);
}
