import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { gate } from './gate.js';

/** A URL, or anything with a port, such as a server or TypeORM options. */
export type ProxyTarget = string | { host?: string; port?: number };

interface Link {
  client: Socket;
  server: Socket;
  /** Nothing passes any more, not even the news that the other side has closed. */
  dead: boolean;
}

/** Stands between a client and a server on loopback, and makes the network between them fail. */
export class TcpProxy {
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));
  private readonly links = new Set<Link>();
  private readonly timers = new Set<NodeJS.Timeout>();
  private target: { host: string; port: number };
  private mode: 'open' | 'cut' | 'black-hole' = 'open';
  private replyDelayMs = 0;
  private requestDelayMs = 0;
  private setUpMs = 0;
  private hold?: ReturnType<typeof gate>;
  port: number;
  /** How many clients have ever tried to connect. */
  attempts = 0;
  /** Sees each chunk from a client. The chunk still gets through a black hole set here; its reply does not. */
  onRequest?: (chunk: Buffer) => void;

  static async start(target: ProxyTarget): Promise<TcpProxy> {
    const proxy = new TcpProxy();
    proxy.pointAt(target);
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as AddressInfo).port;
    return proxy;
  }

  /** How many clients are connected. */
  get connections(): number {
    return [...this.links].filter((link) => !link.client.destroyed).length;
  }

  /** How many have gone again, or were turned away. */
  get ended(): number {
    return this.attempts - this.connections;
  }

  /** `url`, leading through this proxy. */
  reroute(url: string): string {
    return Object.assign(new URL(url), { host: `127.0.0.1:${this.port}` }).href;
  }

  /** New connections go there. Open ones stay where they are, as after a DNS change. */
  pointAt(target: ProxyTarget): void {
    const { host, port } =
      typeof target === 'string' ? { host: new URL(target).hostname, port: new URL(target).port } : target;
    this.target = { host: host ?? '127.0.0.1', port: Number(port) };
  }

  /** Closes every connection, and new ones too until `restore()`. */
  cut(): void {
    this.mode = 'cut';
    this.dropConnections();
  }

  dropConnections(): void {
    for (const { client, server } of this.links) {
      client.destroy();
      server.destroy();
    }
    this.links.clear();
  }

  /** Swallows all traffic and leaves the sockets open. Connections that it caught stay dead for good. */
  blackHole(): void {
    this.mode = 'black-hole';
    for (const link of this.links) link.dead = true;
  }

  /** Replies that the server sends from now on arrive this much later, in order. */
  delayReplies(ms: number): void {
    this.replyDelayMs = ms;
  }

  /** Requests from now on arrive only after `restore()`, in order. */
  holdRequests(): void {
    this.hold ??= gate();
  }

  /** Half of it each way. A new connection first takes `setUpTrips`, as for DNS, TCP and TLS. */
  slowDown(roundTripMs: number, setUpTrips = 0): void {
    this.setUpMs = setUpTrips * roundTripMs;
    this.requestDelayMs = this.replyDelayMs = roundTripMs / 2;
  }

  /** Lets new connections through, and ends any delay. */
  restore(): void {
    this.mode = 'open';
    this.replyDelayMs = 0;
    this.requestDelayMs = 0;
    this.setUpMs = 0;
    this.hold?.open();
    this.hold = undefined;
  }

  async close(): Promise<void> {
    this.cut();
    for (const timer of this.timers) clearTimeout(timer);
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private accept(client: Socket): void {
    this.attempts++;
    if (this.mode === 'cut') return void client.destroy();
    const server = connect({ ...this.target, noDelay: true });
    const link = { client, server, dead: this.mode === 'black-hole' };
    this.links.add(link);
    this.forward(link, client, server, () => this.hold?.opened ?? this.after(this.requestDelayMs));
    this.forward(link, server, client, () => this.after(this.replyDelayMs));
    client.on('data', (chunk) => this.onRequest?.(chunk));
  }

  private forward(link: Link, from: Socket, to: Socket, delay: () => Promise<void>): void {
    let previous: Promise<unknown> = this.after(this.setUpMs);
    const inOrder = (deliver: () => void) => {
      const due = delay();
      if (!link.dead) previous = Promise.all([previous, due]).then(deliver);
    };
    from.on('data', (chunk) => inOrder(() => to.write(chunk)));
    // 'close' follows, and passes it on.
    from.on('error', () => {});
    from.on('close', () => {
      inOrder(() => to.destroySoon());
      if (to.destroyed) this.links.delete(link);
    });
  }

  private async after(ms: number): Promise<void> {
    if (ms === 0) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(() => {
        this.timers.delete(timer);
        resolve();
      }, ms);
      this.timers.add(timer);
    });
  }
}
