import java.io.File;
import java.io.PrintStream;
import org.apache.avro.file.DataFileReader;
import org.apache.avro.generic.GenericDatumReader;

/** For each Avro file, prints its schema, its records and an empty line, using Apache's own library. */
public class AvroToJson {
    public static void main(String[] paths) throws Exception {
        PrintStream out = new PrintStream(System.out, false, "UTF-8");
        for (String path : paths) {
            try (DataFileReader<Object> records = new DataFileReader<>(new File(path), new GenericDatumReader<>())) {
                out.println(records.getSchema());
                records.forEach(out::println);
                out.println();
            }
        }
        out.flush();
    }
}
