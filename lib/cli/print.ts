/** Stored text can hold control characters, which a terminal would obey. */
export function print(text: string, stream: NodeJS.WritableStream = process.stdout): void {
  stream.write(`${text.replace(/[^\P{Cc}\n]/gu, ' ')}\n`);
}
