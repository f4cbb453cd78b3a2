/** Runs scripts in V8's REPL mode, the one way to have both global declarations and top-level await. */

import type { Runtime } from "node:inspector";
import { Session } from "node:inspector/promises";

export const handover = {
  /** What a script awaits first, since Deno panics if some of its functions are called while the inspector works. */
  start: Promise.resolve(),
  /** What a script threw comes back through here: the inspector gives only a handle to it. */
  thrown: [] as unknown[],
};

/** Runs scripts in the global scope through the inspector, and throws what they throw. */
export class Evaluator {
  readonly #session = new Session();

  constructor() {
    this.#session.connect();
  }

  async run(code: string, name: string): Promise<void> {
    const start = Promise.withResolvers<void>();
    handover.start = start.promise;
    const expression = `"use strict"; await __kernel.handover.start;\n${code}\n;void 0\n//# sourceURL=${name}`,
      objectGroup = name;
    const request: Runtime.EvaluateParameterType & { replMode: true } = {
      expression,
      objectGroup,
      replMode: true,
      awaitPromise: true,
    };
    const evaluation = this.#session.post("Runtime.evaluate", request);
    start.resolve();
    const { exceptionDetails } = await evaluation;
    if (!exceptionDetails) return;
    const { objectId, value, unserializableValue } = exceptionDetails.exception ?? {};
    const { result } = await this.#session.post("Runtime.evaluate", { expression: "__kernel", objectGroup });
    await this.#session.post("Runtime.callFunctionOn", {
      objectId: result.objectId,
      functionDeclaration: "function (thrown) { this.handover.thrown.push(thrown); }",
      arguments: [{ objectId, value, unserializableValue }],
    });
    await this.#session.post("Runtime.releaseObjectGroup", { objectGroup });
    throw handover.thrown.pop();
  }
}
