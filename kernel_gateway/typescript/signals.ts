/** A worker that hears SIGINT while the main thread is busy. It also ends an unconfined kernel whose gateway died. */

const ORPHAN_CHECK_MS = 2000;

interface Setup {
  flag: Int32Array;
  isConfined: boolean;
}

const worker = self as unknown as Worker;

worker.onmessage = ({ data: { flag, isConfined } }: MessageEvent<Setup>) => {
  Deno.addSignalListener("SIGINT", () => {
    Atomics.store(flag, 0, 1);
    worker.postMessage("interrupt");
  });
  const parent = Deno.ppid;
  if (!isConfined) setInterval(() => Deno.ppid === parent || Deno.kill(-Deno.pid, "SIGKILL"), ORPHAN_CHECK_MS);
  worker.postMessage("ready");
};
