// For the type checker only. An export puts the package's own module at this name.
export * from "@litertjs/core";
