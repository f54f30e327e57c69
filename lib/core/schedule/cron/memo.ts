const CAPACITY = 20_000;

/** Keeps the results for a text, since thousands of tasks share a few expressions and zones. */
export function memoize<Value>(compute: (text: string) => Value): (text: string) => Value {
  const values = new Map<string, Value>();
  return (text) => {
    let value = values.get(text);
    if (value === undefined) {
      if (values.size >= CAPACITY) values.clear();
      values.set(text, (value = compute(text)));
    }
    return value;
  };
}
