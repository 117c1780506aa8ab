// Finds and starts a browser, cut off from the services that it would call by itself.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import puppeteer from "puppeteer-core";

const SETTINGS = {
  chromium: {
    programs: ["chromium", "chromium-browser"],
    browser: "chrome",
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      // Chromium refuses to start as root without this.
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ],
  },
  firefox: {
    programs: ["firefox-esr", "firefox"],
    browser: "firefox",
    // Puppeteer's profile turns off updates, telemetry and the like. These stop what is left.
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
    },
  },
};

export function launch(name) {
  const { programs, ...settings } = SETTINGS[name];
  const folders = process.env.PATH.split(path.delimiter);
  const executablePath = programs.flatMap((program) => folders.map((folder) => path.join(folder, program))).find(existsSync);
  assert.ok(executablePath, `${programs.join(" or ")} must be on PATH`);
  return puppeteer.launch({ ...settings, executablePath });
}
