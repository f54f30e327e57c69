// The inside of an object or function type. The types of its parts go back to the `TypeComparer`.
import ts from 'typescript';
import { added, bestOf, broken } from './findings.mjs';

const { ModifierFlags, SymbolFlags } = ts;
const OTHER = { user: 'library', library: 'user' };

const isOptional = (member) => Boolean(member.flags & SymbolFlags.Optional);

export function hasModifier({ declarations: [node] = [] }, flag) {
  return Boolean(node && ts.getCombinedModifierFlags(node) & flag);
}

export function compareTypeParameters(path, old = [], next = []) {
  const findings = old.flatMap(({ name, constraint, default: fallback }, index) => {
    const now = next[index];
    const isKept =
      now &&
      (!now.constraint || now.constraint.getText() === constraint?.getText()) &&
      (!fallback || now.default?.getText() === fallback.getText());
    return isKept ? [] : broken(path, `the type parameter ${name.text} is removed or changed`);
  });
  const gained = next.slice(old.length).flatMap(({ name, default: fallback }) => {
    // Where there was none, no caller passes type arguments, so a function's are inferred.
    const isSafe = fallback || (old.length === 0 && ts.isFunctionLike(name.parent.parent));
    return (isSafe ? added : broken)(path, `gains the type parameter ${name.text}`);
  });
  return [...findings, ...gained];
}

export function compareShapes(comparer, path, old, next, maker) {
  return [
    ...compareMembers(comparer, path, old, next, maker),
    ...compareIndexes(comparer, path, old, next, maker),
    ...compareOverloads(comparer, path, old.getCallSignatures(), next.getCallSignatures(), maker),
    ...compareOverloads(comparer, `new ${path}`, ...[old, next].map(publicConstructors), maker),
  ];
}

function compareMembers(comparer, path, old, next, maker) {
  const [then, now] = [old, next].map((type) => new Map(type.getProperties().map((it) => [it.name, it])));
  const findings = [...then].flatMap(([name, member]) => {
    const at = `${path}.${name}`;
    const successor = now.get(name);
    if (!successor) return broken(at, 'removed');
    if (name === 'prototype') return [];
    const becomesRequired = isOptional(member) && !isOptional(successor);
    const memberMaker = hasModifier(member, ModifierFlags.Abstract) ? 'user' : maker;
    if (becomesRequired && memberMaker === 'user') return broken(at, 'becomes required');
    const gained = ['Readonly', 'Protected', 'Abstract'].find(
      (flag) => hasModifier(successor, ModifierFlags[flag]) && !hasModifier(member, ModifierFlags[flag]),
    );
    if (gained) return broken(at, `becomes ${gained.toLowerCase()}`);
    const types = [member, successor].map((it) => comparer.checker.getTypeOfSymbol(it));
    if (!becomesRequired) return comparer.compare(at, ...types, memberMaker);
    // Programs only read this member, and one that allows for its absence still compiles.
    const present = comparer.checker.getNonNullableType(types[0]);
    return [...added(at, 'is now always there'), ...comparer.compare(at, present, types[1], memberMaker)];
  });
  const isBaseClass = old.symbol && hasModifier(old.symbol, ModifierFlags.Abstract);
  const gains = [...now].flatMap(([name, member]) => {
    const at = `${path}.${name}`;
    if (then.has(name)) return [];
    if (isBaseClass) return broken(at, "added, but users' subclasses may already have this name");
    return maker === 'user' && !isOptional(member) ? broken(at, 'added, and required') : added(at);
  });
  return [...findings, ...gains];
}

function compareIndexes(comparer, path, old, next, maker) {
  const [then, now] = [old, next].map((type) => type.getStringIndexType());
  if (!then) return [];
  return now ? comparer.compare(`${path}[key]`, then, now, maker) : broken(`${path}[key]`, 'removed');
}

function compareOverloads(comparer, path, old, next, maker) {
  const unmatched = new Set(next);
  const findings = old.flatMap((signature) => {
    const best = bestOf(
      next.map((it) => ({ it, findings: compareSignatures(comparer, path, signature, it, maker) })),
    );
    unmatched.delete(best?.it);
    return best?.findings ?? broken(path, 'can no longer be called');
  });
  const gains = [...unmatched].flatMap(() => (maker === 'user' ? broken : added)(path, 'gains a signature'));
  return [...findings, ...gains];
}

function compareSignatures(comparer, path, old, next, maker) {
  const mayBeLeftOut = ({ valueDeclaration: node }) => Boolean(node.questionToken ?? node.dotDotDotToken);
  const findings = old.parameters.flatMap((parameter, index) => {
    const at = `${path}(${parameter.name})`;
    const successor = next.parameters[index];
    if (!successor) return broken(at, 'removed');
    if (maker === 'library' && mayBeLeftOut(parameter) && !mayBeLeftOut(successor)) {
      return broken(at, 'becomes required');
    }
    return comparer.compare(
      at,
      ...[parameter, successor].map((it) => comparer.checker.getTypeOfSymbol(it)),
      OTHER[maker],
    );
  });
  const gains = next.parameters.slice(old.parameters.length).flatMap((parameter) => {
    const at = `${path}(${parameter.name})`;
    return maker === 'user' || mayBeLeftOut(parameter) ? added(at) : broken(at, 'added, and required');
  });
  return [
    ...compareTypeParameters(path, ...[old, next].map(({ declaration }) => declaration?.typeParameters)),
    ...findings,
    ...gains,
    ...comparer.compare(`${path}()`, old.getReturnType(), next.getReturnType(), maker),
  ];
}

function publicConstructors(type) {
  const isHidden = (node) =>
    hasModifier({ declarations: [node] }, ModifierFlags.NonPublicAccessibilityModifier);
  return type.getConstructSignatures().filter(({ declaration }) => !isHidden(declaration));
}
