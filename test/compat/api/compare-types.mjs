// Compares a released type with today's. What is safe depends on who makes its values: the `maker` is 'user' or
// 'library', and the two swap at each parameter list. A change that no rule here calls safe is a break.
import ts from 'typescript';
import { compareShapes } from './compare-members.mjs';
import { added, bestOf, breaksIn, broken } from './findings.mjs';

const { SymbolFlags, TypeFlags } = ts;
const NAMED = SymbolFlags.Class | SymbolFlags.Interface | SymbolFlags.TypeAlias;
const NOTHING = TypeFlags.Undefined | TypeFlags.Null | TypeFlags.Void;
const PRIMITIVE = NOTHING | TypeFlags.StringLike | TypeFlags.NumberLike | TypeFlags.BooleanLike;

const symbolOf = (type) => type.aliasSymbol ?? type.symbol;
const membersOf = (type) => (type.isUnion() ? type.types : [type]);
const isObject = (type) => Boolean(type.flags & (TypeFlags.Object | TypeFlags.Intersection));

/** The compiler cannot relate two conditional types that still depend on a type parameter, so their text decides. */
const isSameCondition = (old, next) =>
  Boolean(old.flags & next.flags & TypeFlags.Conditional) &&
  old.root.node.getText() === next.root.node.getText();

export class TypeComparer {
  #inProgress = new Set();

  /** @param reports from `readReports` */
  constructor({ checker, old, next, isInReport }) {
    this.checker = checker;
    this.isInReport = isInReport;
    this.successors = new Map([...old].map(([id, { symbol }]) => [symbol, next.get(id)?.symbol]));
  }

  /** An exported type is compared once, under its own name, and not wherever it is used. */
  compare(path, old, next, maker) {
    const isSameExport = symbolOf(next) && this.successors.get(symbolOf(old)) === symbolOf(next);
    return isSameExport
      ? this.#compareArguments(path, old, next, maker)
      : this.compareInside(path, old, next, maker);
  }

  compareInside(path, old, next, maker) {
    if (old === next) return [];
    if (next.isTypeParameter()) {
      if (old.isTypeParameter() && old.symbol.name === next.symbol.name) return [];
      if (next.getDefault()) return this.compare(path, old, next.getDefault(), maker);
    }
    // The compiler reads `unknown | undefined` as `unknown`, but cannot do so while it is a type parameter's default.
    if (old.flags & TypeFlags.Unknown && membersOf(next).some((type) => type.getDefault() === old)) return [];
    if (maker === 'library' && old.flags & TypeFlags.Void)
      return added(path, `was ${this.#show(old)}, is ${this.#show(next)}`);
    if (old.isUnion() || next.isUnion()) return this.#compareUnions(path, old, next, maker);
    if (isObject(old) && isObject(next)) return this.#compareObjects(path, old, next, maker);
    if (isSameCondition(old, next)) return this.#compareArguments(path, old, next, maker);
    return old.flags & next.flags & TypeFlags.UniqueESSymbol ? [] : this.#replaced(path, old, next, maker);
  }

  #replaced(path, old, next, maker) {
    const isWider = maker === 'user' && this.checker.isTypeAssignableTo(old, next);
    return (isWider ? added : broken)(path, `was ${this.#show(old)}, is ${this.#show(next)}`);
  }

  #show(type) {
    return this.checker.typeToString(type);
  }

  #compareArguments(path, old, next, maker) {
    const [then, now] = [old, next].map((type) => type.aliasTypeArguments ?? type.typeArguments ?? []);
    const count = symbolOf(old)?.declarations[0].typeParameters?.length ?? (symbolOf(old) ? 0 : then.length);
    return then
      .slice(0, count)
      .flatMap((type, index) => (now[index] ? this.compare(path, type, now[index], maker) : []));
  }

  #compareUnions(path, old, next, maker) {
    const unmatched = new Set(membersOf(next));
    const findings = membersOf(old).flatMap((member) => {
      if (unmatched.delete(member)) return [];
      const candidates = membersOf(next).filter((type) => !isObject(member) || !(type.flags & PRIMITIVE));
      const best = bestOf(
        candidates.map((type) => ({ type, findings: this.compare(path, member, type, maker) })),
      );
      if (!best || (!isObject(member) && breaksIn(best.findings).length > 0)) {
        return broken(path, `loses ${this.#show(member)}`);
      }
      unmatched.delete(best.type);
      return best.findings;
    });
    // A reader expects more of the choices that it already tells apart, but not that one type becomes a choice.
    const choices = membersOf(old).filter(({ flags }) => !(flags & (NOTHING | TypeFlags.BooleanLiteral)));
    const gains = [...unmatched].flatMap((type) => {
      const isSafe = maker === 'user' || (choices.length > 1 && !(type.flags & NOTHING));
      return (isSafe ? added : broken)(path, `gains ${this.#show(type)}`);
    });
    return [...findings, ...gains];
  }

  #compareObjects(path, old, next, maker) {
    // Such as Date, Promise<T> and DataSource. Partial<T> and Record<K, T> are no class or interface.
    const isForeign = (type) =>
      this.checker.isTupleType(type) ||
      (type.symbol?.flags & SymbolFlags.Interface && !this.isInReport(type.symbol.declarations[0]));
    if (isForeign(old) || isForeign(next)) {
      if ((old.target ?? old) === (next.target ?? next))
        return this.#compareArguments(path, old, next, maker);
      return this.#replaced(path, old, next, maker);
    }
    const pair = `${old.id} ${next.id} ${maker}`;
    if (this.#inProgress.has(pair)) return [];
    this.#inProgress.add(pair);
    const symbol = symbolOf(old);
    const isNamed = symbol?.flags & NAMED && this.isInReport(symbol.declarations[0]);
    const own = isNamed ? symbol.name : path;
    const findings = compareShapes(this, own, old, next, maker);
    this.#inProgress.delete(pair);
    return findings;
  }
}
