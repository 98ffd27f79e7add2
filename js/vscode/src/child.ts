/** One run of `iree-insight serve`: its requests and replies, and the reasons it fails to start. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Patch } from "../../views/schema";
import type { Interpreter } from "./interpreter";
import { type Hello, type Line, type Methods, PROTOCOL, type Refusal } from "./protocol";

const GRACE_MS = 3000;
const LOG_TAIL = 8000;

/** The server refused a request. */
export class Failure extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

/** The server could not start, or has ended. `advice` says what the user can do about it. */
export class PythonFailure extends Error {
  constructor(
    message: string,
    readonly advice = "",
    readonly log = "",
  ) {
    super(message);
  }
}

export interface Watch {
  signal?: AbortSignal;
  progress?(activity: string): void;
}

interface Pending extends Watch {
  resolve(result: never): void;
  reject(error: Error): void;
}

export interface Listener {
  log(text: string): void;
  patch(view: number, patch: Patch): void;
  /** A server that had started has ended, and nobody asked it to. */
  died(failure: PythonFailure): void;
}

export class Child {
  readonly hello: Promise<Hello>;
  private readonly process: ChildProcessWithoutNullStreams;
  private readonly closed: Promise<void>;
  private readonly pending = new Map<number, Pending>();
  private sent = 0;
  private stderr = "";
  private started = false;
  private stopping = false;
  private ended: PythonFailure | undefined;

  constructor(
    readonly interpreter: Interpreter,
    folder: string,
    private readonly listener: Listener,
  ) {
    // Request 0 is answered by the greeting.
    this.hello = new Promise((resolve, reject) => this.pending.set(0, { resolve, reject }));
    // With -P, a numpy.py in the workspace is not imported in place of the real one.
    const words = ["-P", "-m", "iree_insight", "serve"];
    this.process = spawn(interpreter.program, words, { cwd: folder, windowsHide: true });
    this.process.stdin.on("error", () => {}); // A broken pipe is reported by "close".
    this.process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.stderr = (this.stderr + text).slice(-LOG_TAIL);
      listener.log(text);
    });
    createInterface(this.process.stdout).on("line", (text) => this.receive(text));
    this.process.on("error", (error) => this.end(this.unstartable(error)));
    this.closed = new Promise((resolve) =>
      this.process.on("close", (code, signal) => {
        this.end(this.exited(signal ?? `status ${code}`));
        resolve();
      }),
    );
  }

  request<M extends keyof Methods>(
    method: M,
    fields: Methods[M][0],
    watch: Watch = {},
  ): Promise<Methods[M][1]> {
    return new Promise((resolve, reject) => {
      if (this.ended) throw this.ended;
      watch.signal?.throwIfAborted();
      const id = ++this.sent;
      this.pending.set(id, { ...watch, resolve, reject });
      this.process.stdin.write(`${JSON.stringify({ id, method, ...fields })}\n`);
      watch.signal?.addEventListener("abort", () => {
        this.request("cancel", { request: id }).catch(() => {});
      });
    });
  }

  /** At the end of its input the server ends its compilers, which a kill would leave running. */
  async stop(): Promise<void> {
    this.stopping = true;
    this.process.stdin.end();
    const timer = setTimeout(() => this.process.kill("SIGKILL"), GRACE_MS);
    await this.closed;
    clearTimeout(timer);
  }

  private receive(text: string): void {
    // A site's start-up script can print before the server has taken the output for itself.
    const line = parse(this.started ? text : text.slice(Math.max(text.indexOf('{"hello"'), 0)));
    if (!line) this.listener.log(`${text}\n`);
    else if ("hello" in line) this.greet(line.hello);
    else if ("patch" in line) this.listener.patch(line.view, line.patch);
    else if ("progress" in line) this.pending.get(line.id)?.progress?.(line.progress);
    else if (line.id === undefined) this.listener.log(`${text}\n`);
    else if ("error" in line) this.take(line.id)?.reject(new Failure(line.error));
    else this.take(line.id)?.resolve(line.result as never);
  }

  private take(id: number): Pending | undefined {
    const pending = this.pending.get(id);
    this.pending.delete(id);
    return pending;
  }

  private greet(hello: Hello): void {
    if (hello.protocol === PROTOCOL) {
      this.started = true;
      this.take(0)?.resolve(hello as never);
      return;
    }
    const older = hello.protocol < PROTOCOL ? "Python package" : "extension";
    const message = `This extension cannot work with iree-insight ${hello.version}`;
    const advice = `They are of different releases. Update the ${older}. ${this.which()}`;
    this.end(new PythonFailure(message, advice));
    void this.stop();
  }

  private end(failure: PythonFailure): void {
    if (this.ended) return;
    this.ended = failure;
    if (this.started && !this.stopping) this.listener.died(failure);
    for (const id of [...this.pending.keys()]) this.take(id)?.reject(failure);
  }

  private which(): string {
    return `The interpreter is ${this.interpreter.program}, ${this.interpreter.origin}.`;
  }

  private unstartable(error: NodeJS.ErrnoException): PythonFailure {
    const cause = error.code === "ENOENT" ? "There is no such program." : `${error.message}.`;
    return new PythonFailure("Python cannot be started", `${this.which()} ${cause}`);
  }

  private exited(how: string): PythonFailure {
    const { stderr, interpreter } = this;
    if (this.started) {
      const advice = how === "SIGKILL" ? "The usual cause is running out of memory." : "";
      return new PythonFailure(`Python has ended (${how})`, advice, stderr);
    }
    if (/unknown option:? -P/i.test(stderr)) {
      return new PythonFailure("iree-insight needs Python 3.11 or later", this.which());
    }
    const missing = stderr.match(/No module named '?(\w+)/)?.[1];
    if (!missing) return new PythonFailure(`Python did not start (${how})`, this.which(), stderr);
    const program = /\s/.test(interpreter.program)
      ? `"${interpreter.program}"`
      : interpreter.program;
    return new PythonFailure(
      `The Python package ${missing.replace("_insight", "-insight")} is not installed`,
      `${this.which()} Choose another, or run this in your clone of iree-insight:\n\n` +
        `${program} -m pip install .`,
    );
  }
}

function parse(text: string): Line | undefined {
  try {
    return text.startsWith("{") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}
