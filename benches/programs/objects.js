const fibonacci = n => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

for (const start = Date.now(); Date.now() - start < 1200; ) {
  fibonacci(25);
  JSON.parse(JSON.stringify(Array.from({ length: 5000 }, (_, i) => ({ i, name: "x" + i }))));
}
