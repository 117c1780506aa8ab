use super::*;

const CLEAN: &str = "bug,x,fault\na,0.5,1\na,2,0\nb,-1.25,0\nb,3,1\n";

#[track_caller]
fn check_refusal(text: impl AsRef<[u8]>, expected: &str) {
    let error = parse(text.as_ref()).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_spreadsheet_s_habits_change_nothing() {
    let clean = parse(CLEAN.as_bytes()).unwrap();
    assert_eq!(clean[1].causes[0].table.column("x").unwrap(), [-1.25, 3.0]);
    let semicolons = CLEAN.replace(',', ";");
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(",1\n", ",\"1\"\r\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n,,\n\n"),
        CLEAN.replace("bug", "Bug").replace("fault", "FAULT"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",0.0\n"),
        format!("Our bugs,,\n\n{CLEAN}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ","),
    ] {
        assert_eq!(parse(text.as_bytes()).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_name_keeps_its_case_unless_that_hides_its_meaning() {
    let text = "bug,fault,Size,Age:up,DEPTH:DOWN,First_Line,Scorer:Ochiai\na,1,1,2,3,4,5\n";
    let bugs = parse(text.as_bytes()).unwrap();
    let names: Vec<_> = bugs[0].causes[0]
        .table
        .columns()
        .map(|column| column.0)
        .collect();
    assert_eq!(
        names,
        [
            "Size",
            "Age:up",
            "depth:down",
            "first_line",
            "scorer:ochiai"
        ]
    );
}

#[test]
fn a_cell_that_is_no_finite_number_is_refused_with_its_line() {
    for cell in ["NaN", "inf", "-Infinity", "1e39", "#DIV/0!", "5%", "1,234"] {
        for end in ["\n", "\r\n", "\n\n"] {
            let text = format!("{CLEAN}c,\"{cell}\",0\n").replace('\n', end);
            let line = 1 + 5 * end.matches('\n').count();
            check_refusal(
                text,
                &format!("line {line} has {cell:?} in the column \"x\""),
            );
        }
    }
    check_refusal("bug;x;fault\na;0,5;1\na;1.234;0\n", "same decimal mark");
}

#[test]
fn rows_that_are_no_candidates_are_refused() {
    for row in [
        "Total,4.25,2",
        "Summe,4.25,2",
        ",4.25,2",
        "Average,1.06,0.5",
        "TOTAL:,4.25,0",
        "Made by hand",
    ] {
        check_refusal(format!("{CLEAN}{row}"), "totals");
    }
    check_refusal(
        "bug,x,fault\na,1,1\na,2,0\nSumme,3,1\n",
        "line 4, the only one of `Summe`",
    );
    check_refusal(CLEAN.repeat(2), "line 6 repeats the header");
    let bugs = parse(format!("{CLEAN}c,4.25,1\ntotal,1,1\ntotal,2,0\n").as_bytes());
    assert_eq!(bugs.unwrap().len(), 4);
}

#[test]
fn other_damage_is_named() {
    let utf_16: Vec<_> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    check_refusal(utf_16, "not UTF-8");
    check_refusal(b"bug,fault\ngr\xf6\xdfe,1\n", "not UTF-8");
    check_refusal(",bug,fault\n0,a,1\n", "column 1, which has no name");
    check_refusal("bug,x,fault\na,0,5,1\n", "column 4, which has no name");
    check_refusal(
        "bug,group,fault\na,g,1\na,h,0\n",
        "line 3 puts the bug `a` in a second group",
    );
}

#[test]
fn a_saved_table_holds_no_formula_and_reads_back_the_same() {
    let bug = |name: &str, labels: Vec<Label>| {
        let mut table = Table::new(labels.len());
        table.push("@x", vec![-0.1; labels.len()]);
        let [name, group, scenario] = [name; 3].map(str::to_owned);
        Bug {
            name,
            group,
            scenario,
            causes: vec![Candidates { table, labels }],
        }
    };
    let label = Label {
        id: 7,
        places: 2,
        fault: 2,
        function: 0,
        in_faulty_function: true,
    };
    let names = [
        "=1+1",
        "+a",
        "-1",
        "@a",
        "'=b",
        "''=b",
        "'c",
        "d,\"e\";\tf\ng",
    ];
    let mut bugs = Vec::from(names.map(|name| bug(name, vec![label])));
    bugs.push(bug("no candidates", Vec::new()));
    let second = bugs[1].causes[0].clone();
    bugs[2].causes.push(second);
    let folder = tempfile::tempdir().unwrap();
    for name in ["t.csv", "t.tsv", "t.csv.gz", "T.CSV.GZ"] {
        let path = folder.path().join(name);
        write_table(&bugs, &path).unwrap();
        assert_eq!(read_table(&path).unwrap(), bugs, "{name}");
    }
    let text = fs_err::read_to_string(folder.path().join("t.csv")).unwrap();
    assert!(
        text.contains(",'@x\n'=1+1,'=1+1,'=1+1,2,2,0,1,1,7,-0.1\n'+a,"),
        "{text}"
    );

    let misnamed = folder.path().join("plain.csv.gz");
    fs_err::write(&misnamed, CLEAN).unwrap();
    let error = read_table(&misnamed).unwrap_err().to_string();
    assert!(error.contains("is not gzipped"), "{error}");
}
