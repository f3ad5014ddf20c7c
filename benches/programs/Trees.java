import java.util.TreeMap;

public class Trees {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        for (long start = System.currentTimeMillis(); System.currentTimeMillis() - start < 1500; ) {
            var tree = new TreeMap<String, Integer>();
            tree.put("", fibonacci(25));
            for (int i = 0; i < 5000; i++) tree.put("k" + i, i);
        }
    }
}
