// Sorts the differences between two API reports into breaks and additions.
import ts from 'typescript';
import { compareTypeParameters, hasModifier } from './compare-members.mjs';
import { TypeComparer } from './compare-types.mjs';
import { added, broken } from './findings.mjs';
import { readReports } from './read-reports.mjs';

/** With the classes, the types whose values only the library makes. Users make those of every other export. */
const MADE_BY_LIBRARY = [
  'ExclusiveResult',
  'FailureInfo',
  'HandlerInfo',
  'HealthProblem',
  'InstanceInfo',
  'ItemCounts',
  'PendingRunInfo',
  'Progress',
  'RunError',
  'RunLog',
  'RunOrigin',
  'RunRecord',
  'RunStatus',
  'ScheduleResult',
  'ShardCounts',
  'SkipReason',
  'TaskChange',
  'TaskEvent',
  'TaskHealth',
  'TaskInfo',
  'TaskKind',
  'TaskLockErrorCode',
  'TaskRun',
  'TaskStore',
];

/** Users both pass these in and narrow them, so they keep their union members. */
const CLOSED_UNIONS = ['Schedule'];

function compareAsType(comparer, { name, symbol }, successor) {
  if (!(successor.symbol.flags & ts.SymbolFlags.Type)) return broken(name, 'is no longer a type');
  const symbols = [symbol, successor.symbol];
  const [old, next] = symbols.map((it) => comparer.checker.getDeclaredTypeOfSymbol(it));
  const maker = symbol.flags & ts.SymbolFlags.Class || MADE_BY_LIBRARY.includes(name) ? 'library' : 'user';
  const hasGrown = CLOSED_UNIONS.includes(name) && next.types?.length > old.types.length;
  return [
    ...compareTypeParameters(name, ...symbols.map(({ declarations }) => declarations[0].typeParameters)),
    ...(hasGrown ? broken(name, 'gains a union member, but programs narrow it') : []),
    ...comparer.compareInside(name, old, next, maker),
  ];
}

function compareAsValue(comparer, { name, symbol }, successor) {
  if (!successor.isValue) return broken(name, 'is no longer a value');
  const symbols = [symbol, successor.symbol];
  const [wasAbstract, isAbstract] = symbols.map((it) => hasModifier(it, ts.ModifierFlags.Abstract));
  if (isAbstract && !wasAbstract) return broken(name, 'becomes abstract');
  return comparer.compareInside(
    name,
    ...symbols.map((it) => comparer.checker.getTypeOfSymbol(it)),
    'library',
  );
}

/** @returns {{ breaks: string[], additions: string[] }} */
export function classify(before, after) {
  const reports = readReports(before, after);
  const comparer = new TypeComparer(reports);
  const findings = [...reports.old].flatMap(([id, old]) => {
    const next = reports.next.get(id);
    if (!next) return broken(id, 'removed');
    return [
      ...(old.symbol.flags & ts.SymbolFlags.Type ? compareAsType(comparer, old, next) : []),
      ...(old.isValue ? compareAsValue(comparer, old, next) : []),
      ...(next.isValue && !old.isValue ? added(id, 'is now also a value') : []),
    ];
  });
  findings.push(...[...reports.next.keys()].flatMap((id) => (reports.old.has(id) ? [] : added(id))));

  const texts = (isBreak) => [
    ...new Set(findings.filter((it) => it.isBreak === isBreak).map((it) => it.text)),
  ];
  return { breaks: texts(true), additions: texts(false) };
}
