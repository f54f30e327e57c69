/** A promise that stays pending until the test calls `open`. */
export function gate() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}
