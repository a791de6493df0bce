/** The text of each file of the console, by its name. */
declare const assets: Readonly<Record<string, string>>;
export default assets;
