// Long polling. A hidden tab polls nothing, since a browser has only six connections to a host for all its tabs.

const PACE_MSEC = 400;
const LONGEST_RETRY_MSEC = 8000;

/** @param {number} msec */
const sleep = (msec) => new Promise((resolve) => setTimeout(resolve, msec));

/**
 * Repeats `step` until it gives false or `stop` is aborted, more slowly while it fails.
 * @param {(signal: AbortSignal) => Promise<boolean>} step
 * @param {(error: unknown) => void} onFailure
 * @param {AbortSignal} [stop]
 */
export async function poll(step, onFailure, stop) {
  for (let pause = PACE_MSEC; !stop?.aborted; await sleep(pause)) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    const hidden = new AbortController();
    const abort = () => hidden.abort();
    const signal = AbortSignal.any([hidden.signal, ...(stop ? [stop] : [])]);
    document.addEventListener("visibilitychange", abort);
    try {
      if (!(await step(signal))) return;
      pause = PACE_MSEC;
    } catch (error) {
      if (signal.aborted) continue;
      onFailure(error);
      pause = Math.min(pause * 2, LONGEST_RETRY_MSEC);
    } finally {
      document.removeEventListener("visibilitychange", abort);
    }
  }
}

/** Asks for the page to be fetched again. */
export const refreshSoon = () => dispatchEvent(new Event("darn-refresh"));
