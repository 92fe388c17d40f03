// Closes the leases that are still open when the process ends. It listens only while there are any.

import { constants } from "node:os";

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Each closes a lease at once and never throws. The value says whether it wants signals caught.
 * @type {Map<() => void, boolean>}
 */
const closers = new Map();

function closeAll() {
  const open = [...closers.keys()];
  closers.clear();
  listen(); // to nothing, so that a second signal does not wait
  for (const close of open) close();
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
  const catchSignals = [...closers.values()].includes(true);
  process.off("exit", closeAll);
  if (closers.size > 0) process.on("exit", closeAll);
  for (const signal of SIGNALS) {
    // Removing a listener to add it again would drop a signal that has just come.
    const isListening = process.listeners(signal).includes(onSignal);
    if (!catchSignals) process.off(signal, onSignal);
    else if (!isListening) process.prependListener(signal, onSignal);
  }
}

/**
 * Returns the function that cancels it.
 * @param {() => void} close
 * @param {boolean} catchSignals
 */
export function atEnd(close, catchSignals) {
  closers.set(close, catchSignals);
  listen();
  return () => {
    closers.delete(close);
    listen();
  };
}
