// Closes the leases that are still open when the process ends. It listens only while there are any.

import { constants } from "node:os";

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** @type {(() => void) | undefined} */
let close;
let catchSignals = false;

function closeAll() {
  const closeOpen = close;
  atEnd(undefined, false); // so that a second signal does not wait
  closeOpen?.();
}

/** @param {NodeJS.Signals} signal */
function onSignal(signal) {
  // Stepping aside, since another library's listener may act only if it is the last one.
  process.off(signal, onSignal);
  if (process.listenerCount(signal) > 0) {
    setImmediate(listen);
    return;
  }
  closeAll();
  process.kill(process.pid, signal);
  process.exit(128 + constants.signals[signal]); // a container's first process survives that
}

function listen() {
  process.off("exit", closeAll);
  if (close) process.on("exit", closeAll);
  for (const signal of SIGNALS) {
    // Removing a listener to add it again would drop a signal that has just come.
    const isListening = process.listeners(signal).includes(onSignal);
    if (!catchSignals) process.off(signal, onSignal);
    else if (!isListening) process.prependListener(signal, onSignal);
  }
}

/**
 * Replaces what was asked before.
 * @param {(() => void) | undefined} closeOpen closes every lease at once, and never throws
 * @param {boolean} onSignals whether a signal calls it too
 */
export function atEnd(closeOpen, onSignals) {
  close = closeOpen;
  catchSignals = onSignals;
  listen();
}
