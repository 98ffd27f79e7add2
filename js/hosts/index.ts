/** The bundle's entry: one adapter for each host, as members of the global `ireeInsight`. */
export { setTemplate } from "./offline";
export { page } from "./page";
export { saved } from "./saved";
export { webview } from "./webview";
export { widget } from "./widget";
